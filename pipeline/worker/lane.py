"""One partition of the by-stream topic and of both changelogs: the streams that always move together."""

from collections.abc import Iterable

import msgspec
import numpy as np

from priorflow.pipeline.arrays import objects
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.labels.early import Label
from priorflow.pipeline.labels.join import LabelJoin
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals, no_room_for_label
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.label_audit import AUDITING_LANE, Audit, OpenLabel, Progress, Ticket
from priorflow.pipeline.worker.seen import Seen
from priorflow.pipeline.worker.stored import LANE_ITSELF, StoredStreams


class _SavedLabels(msgspec.Struct):
    early: list[Label]
    audit: Audit


class Lane:
    def __init__(self, number: int, stored: StoredStreams, engine: Engine, topics: Topics) -> None:
        self.number, self.stored, self.seen = number, stored, Seen()
        self.unsaved: set[str] = set()
        self.unreported: set[str] = set()
        self.messages_per_record = 1.0
        self.join = LabelJoin(engine.setup.join_rules, engine.waiting) if engine.setup.join_rules else None
        self.audit = Audit()
        self._matched: list[tuple[Ticket, float]] = []
        self._topics, self._has_news = topics, False

    def take_new(self, bundle: Bundle, events: Events, refused: Refusals) -> tuple[Events, int]:
        """Return what the engine has yet to count, with labels joined to their events; and how many labels are new."""
        # Repeats count too: a commit may pass a stream's message only once this epoch has saved the stream.
        self._touch(events.streams.values)
        self.messages_per_record += (len(events) - self.messages_per_record) / 4
        by_id = events.only_labels if self.join else np.zeros(len(events), bool)
        is_new = np.ones(len(events), bool)
        if self.seen.may_repeat(bundle):
            owners = zip(
                np.where(by_id, LANE_ITSELF, objects(events.streams.tolist())).tolist(),
                events.rows.tolist(),
                strict=True,
            )
            is_new[:] = [self.seen.is_new(owner, bundle, row) for owner, row in owners]
        labels = int((events.labelled & is_new & (~by_id | (self.number == AUDITING_LANE))).sum())
        if self.number == AUDITING_LANE and (by_id & is_new).any():
            self._expect_verdicts(bundle, events.where(by_id & is_new), refused)
        events = events.where(is_new | by_id)  # whether a label is new depends on the stream that it turns out to be of
        if self.join:
            events = self._joined(self.join, bundle, events)
        self.seen.remember(bundle)
        return events, labels

    def hear(self, progress: Progress) -> None:
        """Early labels are given up on just here, so that a replay matches the same ones."""
        self.audit.hear(progress)
        if self.join and progress.routed:
            self.join.early.give_up(self.audit.give_up_before(self._topics.input_partitions))
            self._has_news = True

    def news(self) -> Progress | None:
        """What the auditing lane has yet to be told."""
        if not (self._matched or self._has_news):
            return None
        matched, self._matched, self._has_news = self._matched, [], False
        return Progress(
            given_up={self.number: self.audit.give_up_before(self._topics.input_partitions)}, matched=matched
        )

    def save_labels(self) -> bytes | None:
        return msgspec.msgpack.encode(_SavedLabels(list(self.join.early), self.audit)) if self.join else None

    def restore_labels(self, part: bytes) -> None:
        saved = msgspec.msgpack.decode(part, type=_SavedLabels)
        if self.join:
            self.audit = saved.audit
            for label in saved.early:
                self.join.early.add(label)

    def _touch(self, streams: Iterable[str]) -> None:
        self.unsaved.update(streams)
        self.unreported.update(streams)

    def _joined(self, join: LabelJoin, bundle: Bundle, events: Events) -> Events:
        places, routed_at = bundle.places, np.zeros(len(bundle.places))
        routed_at[events.rows] = events.times
        joined = join.join(
            events,
            lambda row: ((bundle.topic, *places[row].item()[:2]), routed_at.item(row)),
            lambda stream, row: self.seen.is_new(stream or LANE_ITSELF, bundle, row),
        )
        self._matched += joined.matched
        self._touch(joined.streams)
        return joined.events

    def _expect_verdicts(self, bundle: Bundle, labels: Events, refused: Refusals) -> None:
        records = bundle.records()
        for row, routed_at in zip(labels.rows.tolist(), labels.times.tolist(), strict=True):
            partition, offset, _ = records.places[row].item()
            label = OpenLabel(routed_at, records.keys[row], records.values[row])
            if not self.audit.expect((bundle.topic, partition, offset), label):
                refused[row] = no_room_for_label()
