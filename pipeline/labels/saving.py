"""A stream's waiting events as parts of its saved state, so that a checkpoint writes little more than what is new."""

import functools
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.labels.waiting import CODED, Waiting
from priorflow.pipeline.memory import give_back_memory
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.layouts import Layout

# A function stands for a part that never changes under its name, so that it is made only if it was not saved before.
type LazyParts = dict[str, bytes | Callable[[], bytes]]

WAITING_PARTS = "waiting/"
_VERSION = 1
_LARGEST_PART = 100_000  # entries
_CHANGING = ("label", "role")


class _Index(msgspec.Struct):
    version: int
    first: int
    spans: list[tuple[int, int, int]]  # each part's first entry and end, and how often its labels have been saved
    latest_times: list[float]
    cut_short: int


class _Columns(msgspec.Struct):
    arrays: dict[str, tuple[str, list[int], memoryview]]  # type, shape and data
    values: dict[str, list[Layout]]  # of the coded ones
    inputs: list[bytes | None]


def waiting_parts(store: Waiting) -> LazyParts:
    """Only when every entry has been served."""
    _cut_into_spans(store)
    spans = [(span.start, span.stop, revision) for span, revision in store.saved_spans.items()]
    index = _Index(_VERSION, store.first, spans, store.latest_times.tolist(), store.cut_short)
    parts: LazyParts = {WAITING_PARTS + "index": msgspec.msgpack.encode(index)}
    fixed = [name for name in store.columns if name not in _CHANGING]
    for start, stop, revision in spans:
        entries = range(max(start, store.first), stop)
        for name, columns in zip(_part_names(start, stop, revision), (fixed, list(_CHANGING)), strict=True):
            parts[name] = functools.partial(_pack, store, entries, columns)
    return parts


def restore_waiting(parts: dict[str, bytes]) -> Waiting:
    """Takes its own out of `parts`, one at a time, so that they are not held twice."""
    if WAITING_PARTS + "index" not in parts:
        return Waiting()
    index = msgspec.msgpack.decode(parts.pop(WAITING_PARTS + "index"), type=_Index)
    if index.version != _VERSION:
        raise PriorflowError(f"the saved waiting events are of version {index.version}; upgrade priorflow")
    store = Waiting(index.first, room=(index.spans[-1][1] - index.first) * 5 // 4 if index.spans else 0)
    for start, stop, revision in index.spans:
        count, columns, inputs = stop - store.end, {}, []
        for name in _part_names(start, stop, revision):
            saved = msgspec.msgpack.decode(parts.pop(name), type=_Columns)
            inputs += saved.inputs[-count:]
            for column, (kind, shape, data) in saved.arrays.items():
                values = np.frombuffer(data, kind).reshape(shape)[-count:]
                columns[column] = store.codes_of(saved.values[column])[values] if column in CODED else values
        store.append(count, columns, inputs)
        store.saved_spans[range(start, stop)] = revision
        give_back_memory(index.spans[-1][1] - index.first)
    store.latest_times, store.cut_short = np.array(index.latest_times), index.cut_short
    return store


def _part_names(start: int, stop: int, revision: int) -> tuple[str, str]:
    return f"{WAITING_PARTS}{start}-{stop}", f"{WAITING_PARTS}{start}-{stop}/labels-{revision}"


def _cut_into_spans(store: Waiting) -> None:
    """New entries take in the last spans while those are no longer, so spans are few and each is seldom redone."""
    relabelled = np.sort(np.fromiter(store.relabelled, np.int64))
    spans = {
        span: revision + int(np.ptp(relabelled.searchsorted([span.start, span.stop])) > 0)
        for span, revision in store.saved_spans.items()
        if span.stop > store.first
    }
    start = next(reversed(spans)).stop if spans else store.first
    while spans and len(last := next(reversed(spans))) <= store.end - start and store.end - last.start <= _LARGEST_PART:
        start = max(spans.popitem()[0].start, store.first)
    spans |= {range(at, min(at + _LARGEST_PART, store.end)): 0 for at in range(start, store.end, _LARGEST_PART)}
    store.saved_spans, store.relabelled = spans, set()


def _pack(store: Waiting, entries: range, names: list[str]) -> bytes:
    arrays: dict[str, Any] = {name: store.span(name, entries) for name in names}
    values = {}
    for name in set(CODED).intersection(names):
        coded = Coded(store.values, arrays[name]).compacted()
        values[name], arrays[name] = coded.values, coded.codes.astype(arrays[name].dtype)
    inputs = list(map(store.inputs.get, entries)) if store.inputs and "scores" in names else []
    packed = {name: (array.dtype.str, list(array.shape), memoryview(array.tobytes())) for name, array in arrays.items()}
    return msgspec.msgpack.encode(_Columns(packed, dict(sorted(values.items())), inputs))
