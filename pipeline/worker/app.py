"""The Faust app: two agents, two tables, and what is done between batches.

events -> route -> by-stream -> estimate_priors -> predictions, priors, summaries, dead letters
"""

import itertools
import logging
import time
from collections import Counter
from collections.abc import AsyncIterable
from dataclasses import dataclass
from typing import Any, cast, override

import faust
from confluent_kafka import KafkaException
from faust.types import TP

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.streams.stream import Stream
from priorflow.pipeline.kafka import driver
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.worker.batches import Batch, new_batches
from priorflow.pipeline.worker.bundles import decode_records
from priorflow.pipeline.worker.checkpoints import Checkpoints
from priorflow.pipeline.worker.label_audit import AUDITING_LANE, PROGRESS_KEY, Progress, RouterMarks, packed
from priorflow.pipeline.worker.outputs import Outputs
from priorflow.pipeline.worker.router import bundles_by_lane
from priorflow.pipeline.worker.schedule import Schedule
from priorflow.pipeline.worker.stored import StoredParts
from priorflow.pipeline.worker.tables import CheckpointedTable, TablesWithoutRecovery
from priorflow.pipeline.worker.trainer import Trainer

log = logging.getLogger("priorflow")

_HANDOVER_SECONDS = 6  # for trainings to end, so that there is time to save within the ten that `docker stop` allows


@dataclass(frozen=True)
class Job:
    setup: Setup
    fields: Fields
    label_fields: Fields  # on label topics
    topics: Topics
    monitor: Monitor

    def fields_of(self, topic: str) -> Fields:
        return self.label_fields if topic in self.topics.cluster.label_topics else self.fields


class PriorflowApp(faust.App):
    consumer: driver.Consumer
    producer: driver.Producer
    engine: Engine
    checkpoints: Checkpoints
    schedule: Schedule
    unsent_summaries: list[Summary]

    def __init__(self, job: Job) -> None:
        self.job, self.cluster = job, job.topics.cluster
        self.joins = job.setup.join_rules is not None  # labels to events, by id
        super().__init__(
            self.cluster.prefix,
            key_serializer="raw",
            value_serializer="raw",
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
            Table=CheckpointedTable,
            TableManager=TablesWithoutRecovery,
        )
        self.transport = driver.Transport(self, job.topics)
        self.outputs = Outputs(self.producer.sender, job.topics, job.monitor)

        # Transfer estimation: each stream's tracker, with its window on recent events.
        self.priors: CheckpointedTable[Stream] = self._table("priors", self.cluster.priors_changelog)
        # Each stream's labelled examples by day, and the model that they trained.
        self.daily: CheckpointedTable[StoredParts] = self._table("daily", self.cluster.daily_changelog)

        self.agent(self._fetches(*self.cluster.inputs), name="route")(self.route)
        self.agent(self._fetches(self.cluster.by_stream), name="estimate_priors")(self.estimate_priors)
        self.on_partitions_assigned.connect(cast(Any, self.take_over))
        self.on_partitions_revoked.connect(cast(Any, self.hand_over))
        self._start_afresh()

    async def route(self, fetches: AsyncIterable[driver.Fetch]) -> None:
        """Decode the input, and send each stream's events to its own partition of the by-stream topic."""
        async for fetch in fetches:
            with fetch as records:
                self.checkpoints.advance(records)
                events, refused = decode_records(records, self.job.fields_of(records.topic))
                for lane, bundles in bundles_by_lane(records, events, self.job.topics, refused, self.joins).items():
                    self.producer.sender.send(self.cluster.by_stream, bundles, partition=lane)
                self.outputs.send_dead_letters(records, refused)

    async def estimate_priors(self, fetches: AsyncIterable[driver.Fetch]) -> None:
        """Track the streams' priors, and send their adjusted predictions."""
        async for fetch in fetches:
            with fetch as records:
                self.checkpoints.advance(records)
                for batch in new_batches(records, self.checkpoints.lanes, self.job.fields_of):
                    self.answer(batch)

    def answer(self, batch: Batch) -> None:
        predictions = self.engine.process(batch.events)
        self.outputs.send_predictions(batch, predictions)
        self.trainer.hold(batch, predictions.waiting)
        self.schedule.worked()
        for lane in self.checkpoints.lanes.values():
            if lane.join and not self.trainer.busy:
                lane.join.release()

    async def between_batches(self) -> None:
        """Train, report and checkpoint, as each falls due."""
        must_catch_up = self.trainer.busy and (self.trainer.full or self.schedule.overdue)
        for batch in await self.trainer.released(patience=1 if must_catch_up else 0):
            self.answer(batch)
        held_back = self.checkpoints.lanes if must_catch_up else ()
        await self.consumer.hold_back([TP(self.cluster.by_stream, lane) for lane in held_back])
        self.audit_labels()
        if self.schedule.report_due(len(self.priors)):
            await self.report()
        if self.schedule.checkpoint_due(len(self.priors)) and not self.trainer.busy:
            await self.checkpoint()
        self.outputs.count_deliveries()
        self.job.monitor.set_lag(self._lags())
        self.job.monitor.views.answer(self.engine)

    def audit_labels(self) -> None:
        """Pass on what is needed to find the labels that have no event, and dead-letter those."""
        lanes = self.job.topics.known[self.cluster.by_stream].partitions
        if self.joins and (routed := self.router_marks.due(self.cluster.inputs, self.consumer.positions)):
            for number in range(lanes):
                self._send_progress(routed, number)
            if auditor := self.checkpoints.lanes.get(AUDITING_LANE):
                self.outputs.send_unmatched(auditor.audit.take_unmatched(lanes))
        for lane in self.checkpoints.lanes.values():
            if news := lane.news():
                self._send_progress(news, AUDITING_LANE)

    async def report(self) -> None:
        for number, lane in self.checkpoints.lanes.items():
            if names := [name for name in lane.unreported if name in self.priors]:
                self.outputs.send_reports(number, self.engine.reports(names))
                self.unsent_summaries += self.engine.revised_summaries(names)
            if not self.trainer.busy:  # or held events will change them again
                lane.unreported.clear()
        # A worker that wakes from a pause must not replace its successor's summaries with earlier revisions.
        if self.unsent_summaries and await self.checkpoints.still_ours():
            self.outputs.send_summaries(self.unsent_summaries)
            self.unsent_summaries = []
        self.schedule.reported()

    async def checkpoint(self) -> None:
        if self.checkpoints.behind and not self.unsent_summaries:
            await self.checkpoints.save(self.engine)
        if not self.checkpoints.behind:  # the commit may have failed
            self.job.monitor.mark_saved()
        self.schedule.saved()

    async def take_over(self, app: faust.App, assigned: set[TP], **signal: Any) -> None:
        """Recover the tables. If that fails for a passing cause, the driver offers the partitions again."""
        self.flow_control.resume()
        try:
            self.ready = await self.checkpoints.recover(assigned, self.engine)
        except KafkaException as failure:
            driver.raise_if_fatal(failure.args[0])
            log.warning("waiting for Kafka: %s", failure.args[0].str())
        if not self.ready:
            self._start_afresh()
        self.job.monitor.keep_only(self.checkpoints.lanes)
        self.job.monitor.set_ready(self.ready)

    async def hand_over(self, app: faust.App, revoked: set[TP], **signal: Any) -> None:
        """Save if that can be done soon. If not, the next owner repeats the work from the last checkpoint."""
        self.job.monitor.set_ready(False)
        if self.ready and not self.consumer.evicted:
            deadline = time.monotonic() + _HANDOVER_SECONDS
            while self.trainer.busy and (patience := deadline - time.monotonic()) > 0:
                for batch in await self.trainer.released(patience):
                    self.answer(batch)
            if not self.trainer.busy:
                self.audit_labels()
                await self.report()
                await self.checkpoint()
        self._start_afresh()

    @override
    async def on_first_start(self) -> None:
        """Faust would make folders, and a worker needs no disk."""

    def _start_afresh(self) -> None:
        self.ready = False  # whether the tables hold the state of our partitions, and are fit to be saved
        self.priors.clear()
        self.daily.clear()
        self.engine = Engine(self.job.setup, self.priors)
        self.trainer = Trainer(self.engine, self.job.monitor)
        self.checkpoints = Checkpoints(self.consumer, self.job.topics, self.priors, self.daily)
        self.unsent_summaries = []
        self.schedule, self.router_marks = Schedule(), RouterMarks()

    def _send_progress(self, progress: Progress, lane: int) -> None:
        self.producer.sender.send(self.cluster.by_stream, packed(progress), itertools.repeat(PROGRESS_KEY), lane)

    def _fetches(self, *topics: str) -> Any:
        return self.topic(*topics, value_serializer=driver.AS_IT_IS, acks=False)

    def _table(self, name: str, changelog: str) -> Any:
        return self.Table(name, changelog_topic=self.topic(changelog))

    def _lags(self) -> Counter[int]:
        lags: Counter[int] = Counter()
        for (topic, number), (read, end) in self.consumer.positions.items():
            size = self.checkpoints.lanes[number].messages_per_record if topic == self.cluster.by_stream else 1
            lags[number] += round(max(end - read, 0) * size)
        return lags
