"""One partition of the by-stream topic and of both changelogs: the streams that always move together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from priorflow.pipeline.kafka.records import Records
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.refusals import Refusals
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.seen import Seen
from priorflow.pipeline.worker.stored import StoredStreams

_BATCH_EVENTS, _BATCH_BYTES = 2_000, 1_000_000  # small enough for the processor's cache


@dataclass
class Lane:
    stored: StoredStreams
    seen: Seen = field(default_factory=Seen)
    unsaved: set[str] = field(default_factory=set)
    unreported: set[str] = field(default_factory=set)
    messages_per_record: float = 1.0


@dataclass(frozen=True)
class Batch:
    """Events whose rows count through the messages of these bundles, one bundle after the other."""

    bundles: Sequence[Bundle]
    events: Events
    refused: Refusals  # by the decoder


def new_batches(records: Records, lanes: dict[int, Lane], fields: Fields) -> Iterator[Batch]:
    """Yield the events that no stream has counted yet. A batch is unpacked only when its turn comes."""
    bundles: list[Bundle] = []
    parts: list[Events] = []
    refusals: Refusals = {}
    rows = size = 0
    for number, (partition, value) in enumerate(zip(records.places["partition"].tolist(), records.values, strict=True)):
        lane, bundle = lanes[partition], Bundle.unpack(value or b"")
        events, refused = bundle.decoded(fields)
        # Repeats count too: a commit may pass a stream's message only once this epoch has saved the stream.
        lane.unsaved.update(events.streams.values)
        lane.unreported.update(events.streams.values)
        lane.messages_per_record += (len(events) - lane.messages_per_record) / 4
        events = lane.seen.take_new(bundle, events)
        bundles.append(bundle)
        parts.append(replace(events, rows=events.rows + np.int64(rows)))
        refusals |= {rows + row: refusal for row, refusal in refused.items()}
        rows, size = rows + len(bundle.places), size + bundle.unpacked_bytes
        if rows >= _BATCH_EVENTS or size >= _BATCH_BYTES or number + 1 == len(records):
            yield Batch(bundles, Events.joined(parts), refusals)
            bundles, parts, refusals, rows, size = [], [], {}, 0, 0
