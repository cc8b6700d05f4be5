"""One partition of the by-stream topic: its engine, run on the messages that its state has not yet counted."""

import asyncio
import contextlib
import random
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from faust.types import TP

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.limits import MAX_STREAMS
from priorflow.pipeline.messages.wire import stream_reader
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.checkpoints import Checkpoints
from priorflow.pipeline.worker.context import Context
from priorflow.pipeline.worker.pool import MOST_POOLED_MESSAGES, Pool
from priorflow.pipeline.worker.records import Fetched, Record, records_of
from priorflow.pipeline.worker.seen import Seen
from priorflow.pipeline.worker.stage import Errand, Stage
from priorflow.pipeline.worker.transport import Commit

_TRAINING_SECONDS = 900
_QUIET_SECONDS = 2
_BATCHES_TAKEN_AHEAD = 3
# The engine takes a fetch in slices: small enough for the processor's cache, yet with several events for each stream.
_SLICE_MESSAGES, _SLICE_MESSAGES_PER_STREAM = 2_000, 80
_MOST_SLICE_SCORES = 40_000  # messages times classes, which bounds the memory for their predictions


class Shared(NamedTuple):
    """Among the lanes of a worker."""

    pool: Pool
    saving: Errand  # a checkpoint copies state, so they take turns
    live_streams: Callable[[], int]
    on_room: Callable[[], None]


class Lane(Stage):
    def __init__(self, context: Context, shared: Shared, partition: TP, start: Commit) -> None:
        super().__init__(shared.on_room, shared.saving)
        job = context.job
        self.engine = Engine(
            job.settings, job.model, job.fields, lambda: shared.live_streams() < MAX_STREAMS, self._training
        )
        self._seen = Seen(stream_reader(job.fields))
        self.checkpoints = Checkpoints(context, partition, start, self.engine, self._seen)
        self.messages_per_record = 1.0
        self._context, self._shared, self._partition = context, shared, partition
        self._next_offset = self._offered_up_to = start.offset
        self._unreported: set[str] = set()
        self._worked_at = self._saved_at = time.monotonic()
        self._reported_at = 0.0
        self._pace = random.uniform(0.75, 1)  # so that the lanes do not all stop to report at once
        self._was_slow = self._abandoned = False
        self._loop = asyncio.get_running_loop()

    def offer(self, partition: TP, fetched: list[Fetched]) -> None:
        super().offer(partition, fetched)
        self._offered_up_to = fetched[-1].offset + 1

    def take_sent(self, sent: Fetched) -> None:
        """Take what this worker's router has just written without fetching it, if it is next and there is room."""
        has_room = len(self.inbox.get(self._partition, ())) < _BATCHES_TAKEN_AHEAD
        if has_room and sent.first == self._offered_up_to and self._context.consumer.skip(self._partition, sent):
            self.offer(self._partition, [sent])

    async def run(self) -> None:
        self._unreported.update(self.engine.streams)
        try:
            await super().run()
        finally:
            self._abandoned = True

    async def work(self, fetched: dict[TP, list[Fetched]]) -> None:
        records = deque(records_of(fetched[self._partition]))
        while records:
            if len(records) * self.messages_per_record > MOST_POOLED_MESSAGES:
                await self._context.let_requests_move()
            await self._context.outputs.room_for_outcome()
            await self._answer_slice(records)
        self._next_offset, self._worked_at = fetched[self._partition][-1].offset + 1, time.monotonic()

    def tick(self) -> None:
        """Reports and checkpoints cost something per stream, so they come less often the more streams there are."""
        now, streams = time.monotonic(), self._shared.live_streams()
        quiet = now - self._worked_at > _QUIET_SECONDS
        report_due = quiet or now - self._reported_at > min(max(streams / 200, 1), 30) * self._pace
        checkpoint_due = quiet or now - self._saved_at > min(max(streams / 50, 5), 60) * self._pace
        if self._unreported and report_due:
            self._report()
        elif self.saving.idle and checkpoint_due:
            self._start_checkpoint()

    async def save(self) -> None:
        self._report()
        await self.saving.wait()
        self._start_checkpoint()
        await self.saving.wait()

    async def _answer_slice(self, records: deque[Record]) -> None:
        """A slice is unpacked only when its turn has come, so that few are in memory at once."""
        bundle, streams = self._take_slice(records), None
        if len(bundle.values) <= MOST_POOLED_MESSAGES and not self._was_slow:
            streams = await self._shared.pool.track(self.engine, self._partition.partition, bundle)
        self._touch(await self._predict(bundle) if streams is None else streams)

    def _take_slice(self, records: deque[Record]) -> Bundle:
        """Take some of the first records, and return those of their messages that are new to their streams."""
        room = max(_SLICE_MESSAGES, _SLICE_MESSAGES_PER_STREAM * len(self.engine.streams))
        if model := self._context.job.model:
            room = min(room, _MOST_SLICE_SCORES // len(model.classes))
        taken: list[Bundle] = []
        while records and room > 0:
            bundle = Bundle.unpack(records[0].value or b"")
            if taken and bundle.topic != taken[0].topic:
                break
            records.popleft()
            self.messages_per_record += (len(bundle.values) - self.messages_per_record) / 4
            bundle, repeated = self._seen.take_new(bundle)
            if repeated:  # a commit may pass a stream's message only once this epoch has saved the stream
                self._touch(repeated)
            taken.append(bundle)
            room -= len(bundle.values)
        return Bundle.joined(taken)

    async def _predict(self, bundle: Bundle) -> Collection[str]:
        batch = self.engine.decode(bundle.messages, arrivals := bundle.arrivals)
        self._was_slow = self.engine.may_be_slow(batch)
        # Heartbeats and the other partitions must go on during a training.
        outcome = await asyncio.to_thread(self.engine.apply, batch) if self._was_slow else self.engine.apply(batch)
        self._context.outputs.add_outcome(outcome, [(self._partition.partition, bundle)], arrivals)
        return batch.rows_of

    def _touch(self, streams: Iterable[str]) -> None:
        known = self.engine.streams.keys() & streams
        self.checkpoints.unsaved |= known
        self._unreported |= known

    def _report(self) -> None:
        self._context.outputs.add_reports(self._partition.partition, self.engine.reports(self._unreported))
        self._unreported, self._reported_at = set(), time.monotonic()

    def _start_checkpoint(self) -> None:
        if self._next_offset > self.checkpoints.committed:
            self._saved_at = time.monotonic()
            self.saving.start(self.checkpoints.take(self._next_offset))

    @contextlib.contextmanager
    def _training(self) -> Iterator[None]:
        if self._abandoned:  # a thread cannot be cancelled from outside
            raise asyncio.CancelledError
        started = time.monotonic()
        self.due = started + _TRAINING_SECONDS
        yield
        self._loop.call_soon_threadsafe(self._context.job.monitor.trained, time.monotonic() - started)
