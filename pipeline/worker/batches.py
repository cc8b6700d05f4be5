"""From records of the by-stream topic to batches for the engine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from priorflow.pipeline.kafka.records import Records
from priorflow.pipeline.messages.events import UNSENT, Events
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.refusals import Refusals
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.label_audit import PROGRESS_KEY, Progress
from priorflow.pipeline.worker.lane import Lane

_BATCH_EVENTS, _BATCH_BYTES = 2_000, 1_000_000  # small enough for the processor's cache


@dataclass(frozen=True)
class Batch:
    """Events whose rows count through the messages of these bundles, one bundle after the other."""

    bundles: list[Bundle]
    events: Events
    refused: Refusals = field(default_factory=dict)  # on the way here
    labels: int = 0  # messages with one


def new_batches(records: Records, lanes: dict[int, Lane], fields_of: Callable[[str], Fields]) -> Iterator[Batch]:
    """Yield the events that no stream has counted yet. A batch is unpacked only when its turn comes."""
    parts: list[Batch] = []
    rows = size = 0
    for partition, key, value in zip(records.places["partition"].tolist(), records.keys, records.values, strict=True):
        if key == PROGRESS_KEY:
            lanes[partition].hear(msgspec.msgpack.decode(value, type=Progress))
            continue
        bundle = Bundle.unpack(value or b"")
        events, refused = bundle.decoded(fields_of(bundle.topic))
        events, labels = lanes[partition].take_new(bundle, events, refused)
        events = replace(events, rows=np.where(events.rows == UNSENT, UNSENT, events.rows + rows))
        parts.append(Batch([bundle], events, {rows + row: refusal for row, refusal in refused.items()}, labels))
        rows, size = rows + len(bundle.places), size + bundle.unpacked_bytes
        if rows >= _BATCH_EVENTS or size >= _BATCH_BYTES:
            yield _joined(parts)
            parts, rows, size = [], 0, 0
    if parts:
        yield _joined(parts)


def _joined(parts: list[Batch]) -> Batch:
    events, refused = Events.joined([part.events for part in parts]), {**part.refused for part in parts}
    return Batch([*part.bundles for part in parts], events, refused, sum(part.labels for part in parts))
