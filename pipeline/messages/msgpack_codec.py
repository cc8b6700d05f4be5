"""Events to bytes and back, so that they pass between workers without being parsed and checked again."""

import msgspec
import numpy as np

from priorflow.pipeline.arrays import objects
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.layouts import Layout
from priorflow.pipeline.messages.wire import Input


class _Columns(msgspec.Struct, forbid_unknown_fields=True):
    ids: bytes  # JSON, whose integers can be longer than msgpack's
    streams: list[str]
    labels: list[str | None]
    layouts: list[Layout]
    codes: bytes  # of the three above
    times: bytes
    scores: bytes
    inputs: list[Input | None]


_decode = msgspec.msgpack.Decoder(_Columns).decode


def pack_events(events: Events) -> bytes:
    """Their rows are not kept: they come back numbered from 0."""
    columns = _Columns(
        ids=msgspec.json.encode(events.ids.tolist()),
        streams=events.streams.values,
        labels=events.labels.values,
        layouts=events.layouts.values,
        codes=np.array([events.streams.codes, events.labels.codes, events.layouts.codes], "<i4").tobytes(),
        times=events.times.astype("<f8", copy=False).tobytes(),
        scores=events.scores.astype("<f8", copy=False).tobytes(),
        inputs=events.inputs.tolist(),
    )
    return msgspec.msgpack.encode(columns)


def unpack_events(packed: bytes) -> Events:
    """Raises msgspec.DecodeError on the columns of another release."""
    columns = _decode(packed)
    streams, labels, layouts = np.frombuffer(columns.codes, "<i4").astype(np.int64).reshape(3, -1)
    return Events(
        rows=np.arange(len(streams)),
        ids=objects(msgspec.json.decode(columns.ids)),
        streams=Coded(columns.streams, streams),
        times=np.frombuffer(columns.times, "<f8"),
        labels=Coded(columns.labels, labels),
        layouts=Coded(columns.layouts, layouts),
        scores=np.frombuffer(columns.scores, "<f8").reshape(
            len(streams), len(columns.scores) // 8 // max(len(streams), 1)
        ),
        inputs=objects(columns.inputs),
        entries=np.full(len(streams), -1),
        retractions=np.zeros(len(streams), bool),
    )
