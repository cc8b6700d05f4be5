"""One stream's events that wait for their labels: what each came with, and what it was served."""

from collections.abc import Hashable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints, objects
from priorflow.pipeline.compiled import kernel
from priorflow.pipeline.memory import give_back_memory
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.priors.base import EVENT as UNLABELLED
from priorflow.pipeline.summaries.summary_input import Rows

# What an entry is. A void one has given way to another with its id.
EVENT, EXAMPLE, VOID = range(3)

VOTERS = 9  # a wait ends when most of this many latest events say so, so that a few stray dates end none
CODED = ("layout", "label", "classes", "chosen", "unadjusted")  # the columns that hold places in `values`
_NUMBERS = {"key": np.int64, "time": np.float64, "role": np.uint8} | dict.fromkeys(CODED, np.uint8)
_INPUT_OVERHEAD = 120  # bytes that Python adds to one
_FEW_VALUES = 1_000


class Waiting:
    """Entries are numbered from 0 as they come, and leave in that order. Those from `first` to before `end` wait."""

    def __init__(self, first: int = 0, room: int = 0) -> None:
        self.first = self.end = first
        self.first_needed = first  # by examples that the engine has yet to take
        self._base = first  # the entry in the columns' first place
        self.columns: dict[str, NDArray[Any]] = {name: np.zeros(room, kind) for name, kind in _NUMBERS.items()}
        self.columns |= {name: np.zeros((room, 0), np.float32) for name in ("scores", "probabilities")}
        self.inputs: dict[int, bytes] = {}  # msgpack
        self.input_bytes = 0
        self.values: list[Any] = [None]
        self._codes: dict[Hashable, int] = {None: 0}
        self.latest_times = np.empty(0)
        self.cut_short = 0  # entries that had to leave before their wait was over
        self.saved_spans: dict[range, int] = {}  # the entries of each saved part, and the revision of their labels
        self.relabelled: set[int] = set()  # entries whose label or role has changed since they were saved

    @property
    def nbytes(self) -> int:
        row = sum(column[:1].nbytes for column in self.columns.values())
        return row * (self.end - self.first) + self.input_bytes

    def get(self, name: str, entries: Any) -> Any:
        return self.columns[name][entries - self._base]

    def span(self, name: str, entries: range) -> NDArray[Any]:
        return self.columns[name][entries.start - self._base : entries.stop - self._base]

    def codes_of(self, values: Sequence[Hashable]) -> Ints:
        for value in values:
            if value not in self._codes:
                self._codes[value] = len(self.values)
                self.values.append(value)
        if (kind := np.min_scalar_type(len(self.values))).itemsize > self.columns["label"].itemsize:
            self.columns |= {name: self.columns[name].astype(kind) for name in CODED}
        return np.array([self._codes[value] for value in values], np.int64)

    def append(self, count: int, columns: dict[str, NDArray[Any]], inputs: Sequence[bytes | None]) -> None:
        """Coded columns must have come from `codes_of`. Those left out are 0."""
        if self.end + count - self._base > len(self.columns["key"]):
            self._move(count)
        entries = range(self.end, self.end + count)
        for name, values in columns.items():
            if values.ndim == 2:
                self._widened(name, values.shape[1])[self.end - self._base :][:count, : values.shape[1]] = values
            else:
                self.span(name, entries)[:] = values
        if added := {entry: packed for entry, packed in zip(entries, inputs, strict=False) if packed}:
            self.inputs |= added
            self.input_bytes += sum(map(len, added.values())) + _INPUT_OVERHEAD * len(added)
        self.end += count

    def label_of(self, entry: int) -> str | None:
        label: str | None = self.values[self.get("label", entry)]
        return label

    def relabel(self, entry: int, label: str | None, role: int) -> None:
        code = self.codes_of([label])[0]
        self.columns["label"][entry - self._base], self.columns["role"][entry - self._base] = code, role
        self.relabelled.add(entry)

    def firsts_after(self, times: Floats, wait: float) -> Ints:
        """The first entry that still waits after each of the newest entries. An example's time is NaN here."""
        firsts, history = np.empty(len(times), np.int64), np.concatenate([self.latest_times, np.empty(len(times))])
        waiting = self.span("time", range(self.first, self.end))
        count = _end_waits(waiting, times, history, len(self.latest_times), wait, firsts)
        self.latest_times = history[max(count - VOTERS, 0) : count].copy()
        return firsts + self.first

    def forget(self, first: int) -> None:
        """Entries before this one wait no more."""
        if self.inputs:
            for entry in range(self.first, first):
                if packed := self.inputs.pop(entry, None):
                    self.input_bytes -= len(packed) + _INPUT_OVERHEAD
        self.first = first

    def repeated(self, stream: str, entries: Ints, rows: Ints, labels: Coded[str | None]) -> Events:
        """These entries as examples, just as if their events had been sent again with these labels."""
        inputs = [self.inputs.get(entry) for entry in entries.tolist()] if self.inputs else [None] * len(entries)
        return Events(
            rows=rows,
            ids=np.full(len(entries), None),
            streams=Coded([stream], np.zeros(len(entries), np.int64)),
            times=self.get("time", entries),
            labels=labels,
            layouts=Coded(self.values, self.get("layout", entries)).compacted(),
            scores=self.get("scores", entries).astype(float),
            inputs=objects([packed and msgspec.msgpack.decode(packed) for packed in inputs]),
            entries=entries,
            retractions=np.zeros(len(entries), bool),
        )

    def exchange_served(self, entries: Ints, rows: Rows, classes: tuple[str, ...]) -> None:
        """Keep what these rows' events are being served, and write into their examples what their events were."""
        places, is_event = entries - self._base, rows.labels == UNLABELLED
        names, width = self.codes_of([*classes, classes]), len(classes)
        if len(events := np.flatnonzero(is_event & (places >= 0))):
            at = places[events]
            self._widened("probabilities", width)[at, :width] = rows.probabilities[events]
            self.columns["classes"][at] = names[-1]
            self.columns["chosen"][at] = names[rows.chosen[events]]
            self.columns["unadjusted"][at] = names[rows.unadjusted[events]]
        if len(examples := np.flatnonzero(~is_event & (places >= 0))):
            for served, own in Coded(self.values, self.columns["classes"][places[examples]]).groups():
                if served and set(served) <= set(classes):
                    self._recall(places[examples[own]], examples[own], rows, list(map(classes.index, served)))

    def _recall(self, places: Ints, positions: Ints, rows: Rows, columns: list[int]) -> None:
        """Class n of the model that served them is in column `columns[n]` of the rows."""
        served = np.zeros((len(places), rows.probabilities.shape[1]))
        served[:, columns] = self.columns["probabilities"][places, : len(columns)]
        column_of = np.zeros(len(self.values), np.int64)
        column_of[self.codes_of(self.values[self.columns["classes"][places[0]]])] = columns
        rows.probabilities[positions], rows.served[positions] = served, True
        rows.chosen[positions] = column_of[self.columns["chosen"][places]]
        rows.unadjusted[positions] = column_of[self.columns["unadjusted"][places]]

    def _widened(self, name: str, width: int) -> NDArray[Any]:
        if width > (column := self.columns[name]).shape[1]:
            self.columns[name] = np.zeros((len(column), width), np.float32)
            self.columns[name][: self.end - self._base, : column.shape[1]] = column[: self.end - self._base]
        return self.columns[name]

    def _move(self, more: int) -> None:
        """To new columns with room to spare, without the entries that have left."""
        kept = range(self.first_needed, self.end)
        for name, column in self.columns.items():
            moved = np.zeros(((len(kept) + more) * 5 // 4 + 16, *column.shape[1:]), column.dtype)
            moved[: len(kept)] = self.span(name, kept)
            self.columns[name] = moved
            give_back_memory(len(kept))
        self._base = self.first_needed

    def drop_unused_values(self) -> None:
        """Top-k scores can bring a new layout with every event."""
        if len(self.values) > _FEW_VALUES + 4 * (self.end - self._base):
            old, self.values, self._codes = self.values, [None], {None: 0}
            for name in CODED:
                used = Coded(old, self.span(name, range(self._base, self.end))).compacted()
                codes = self.codes_of(used.values)[used.codes]
                self.span(name, range(self._base, self.end))[:] = codes


@kernel
def _end_waits(waiting: Floats, times: Floats, history: Floats, count: int, wait: float, firsts: Ints) -> int:
    """`times` are those of the last of `waiting`. Add them to the `count` in `history`, and return the new count."""
    first, before = 0, len(waiting) - len(times)
    for new in range(len(times)):
        if times[new] == times[new]:
            history[count], count = times[new], count + 1
            while first < before + new:
                votes = 0
                for voter in range(max(count - VOTERS, 0), count):
                    votes += not abs(history[voter] - waiting[first]) <= wait  # also a date far ahead, or none
                if votes <= VOTERS // 2:
                    break
                first += 1
        firsts[new] = first
    return count
