"""One partition of the by-stream topic: its engine, and the order of work that survives crashes.

1. Drop the messages that the state has already counted.
2. Run the engine; deliver predictions and dead letters.
3. Now and then, once those are delivered: write the changed state, then commit, then delete what it replaces.

A crash at any point repeats some outputs, unchanged, and loses none.
"""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from faust.types import TP

from pipeline.arrays import Floats
from pipeline.engine.batch import Rejected
from pipeline.engine.engine import Engine
from pipeline.limits import MAX_STREAMS
from pipeline.messages import stream_reader
from pipeline.streaming.bundles import Bundle
from pipeline.streaming.context import Context
from pipeline.streaming.framing import FramedBatch, add_lines
from pipeline.streaming.records import Fetched, records_of
from pipeline.streaming.seen import Seen
from pipeline.streaming.stage import Stage
from pipeline.streaming.stored import Changes, StoredStreams
from pipeline.streaming.transport import Commit

log = logging.getLogger("priorflow")

_TRAINING_SECONDS = 900
_QUIET_SECONDS = 2
# The engine takes a fetch in slices: small enough for the processor's cache, yet with several events for each stream.
_SLICE_MESSAGES, _SLICE_MESSAGES_PER_STREAM = 2_000, 80
_MOST_SLICE_SCORES = 40_000  # messages times classes, which bounds the memory for their predictions
_BYTES_PER_SENDING = 1_500_000
_SENDINGS_AHEAD, _FEW_STREAMS = 4, 10


@dataclass
class _Outputs:
    predictions: list[FramedBatch] = field(default_factory=list)
    dead_letters: list[tuple[Bundle, list[Rejected]]] = field(default_factory=list)
    arrivals: list[Floats] = field(default_factory=list)  # of the events that have a prediction
    used: int = 0  # events and examples


class Lane(Stage):
    def __init__(
        self,
        context: Context,
        partition: TP,
        start: Commit,
        on_room: Callable[[], None],
        live_streams: Callable[[], int],
    ) -> None:
        super().__init__(on_room)
        job = context.job
        self.engine = Engine(job.settings, job.model, job.fields, lambda: live_streams() < MAX_STREAMS, self._training)
        self.messages_per_record = 1.0
        self._context, self._partition, self._number = context, partition, partition.partition
        self._live_streams = live_streams
        self._seen, self._stored = Seen(stream_reader(job.fields)), StoredStreams(start.epoch + 1)
        self._next_offset = self._committed = start.offset
        self._topic_id = start.topic_id
        self._unsaved: set[str] = set()
        self._unreported: set[str] = set()
        self._stale = Changes()
        self._worked_at = self._saved_at = time.monotonic()
        self._reported_at = 0.0
        self._abandoned = False
        self._loop = asyncio.get_running_loop()

    def recover(self) -> Counter[str]:
        """Take over the streams in the tables. Return how many were reset, by cause."""
        heads, parts = self._context.priors_table.records(self._number), self._context.daily_table.records(self._number)
        resets: Counter[str] = Counter()
        for stream, own_parts, seen in self._stored.recover(heads, parts):
            if reset := self.engine.restore(stream, own_parts):
                resets[reset] += 1
            self._seen.recover(stream, seen)
        if self._committed and not heads:
            log.warning(
                "partition %d has been read before but has no saved state; its streams start afresh", self._number
            )
        self._unreported.update(self.engine.streams)
        return resets

    def commit_at(self, offset: int) -> Commit:
        return Commit(offset, self._topic_id, self._stored.epoch)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self._abandoned = True

    async def work(self, fetched: dict[TP, list[Fetched]]) -> None:
        outputs = _Outputs()
        for bundle in self._slices(fetched[self._partition]):
            if sum(batch.size for batch in outputs.predictions) >= _BYTES_PER_SENDING:
                await self._hand_over(outputs)
                outputs = _Outputs()
            if len(bundle.values) >= _SLICE_MESSAGES // 2:
                await self._context.let_requests_move()
            await self._predict(bundle, outputs)
        await self._hand_over(outputs)
        self._next_offset, self._worked_at = fetched[self._partition][-1].offset + 1, time.monotonic()

    async def tick(self) -> None:
        """Reports and checkpoints cost something per stream, so they come less often the more streams there are."""
        now, streams = time.monotonic(), self._live_streams()
        quiet = now - self._worked_at > _QUIET_SECONDS
        if not self.saving.idle:
            return
        if self._unreported and (quiet or now - self._reported_at > min(max(streams / 200, 1), 30)):
            self.saving.start(self._report())
        elif self._next_offset > self._committed and (quiet or now - self._saved_at > min(max(streams / 50, 5), 60)):
            self.saving.start(self._checkpoint())

    async def save(self) -> None:
        await self.saving.wait()
        if self._next_offset > self._committed:
            await self._checkpoint()
        await self._report()

    def _slices(self, fetched: list[Fetched]) -> Iterator[Bundle]:
        """Yield the messages that are new to their streams."""
        size = max(_SLICE_MESSAGES, _SLICE_MESSAGES_PER_STREAM * len(self.engine.streams))
        if model := self._context.job.model:
            size = min(size, _MOST_SLICE_SCORES // len(model.classes))
        waiting: list[Bundle] = []
        count = 0
        for record in records_of(fetched):
            bundle = Bundle.unpack(record.value or b"")
            self.messages_per_record += (len(bundle.values) - self.messages_per_record) / 4
            bundle, repeated = self._seen.take_new(bundle)
            self._touch(repeated)  # a commit may pass a stream's message only once this epoch has saved the stream
            if waiting and (count >= size or bundle.topic != waiting[0].topic):
                yield Bundle.joined(waiting)
                waiting, count = [], 0
            waiting.append(bundle)
            count += len(bundle.values)
        if waiting:
            yield Bundle.joined(waiting)

    async def _predict(self, bundle: Bundle, outputs: _Outputs) -> None:
        times = bundle.places["timestamp"] / 1000
        batch = self.engine.decode(bundle.messages, times.tolist)
        if self.engine.may_train(batch):  # heartbeats and the other partitions must go on
            outcome = await asyncio.to_thread(self.engine.apply, batch)
        else:
            outcome = self.engine.apply(batch)
        self._touch(batch.rows_of)
        for rows, streams, owners, lines in outcome.answers:
            add_lines(outputs.predictions, *lines, [stream.encode() for stream in streams], owners)
            outputs.arrivals.append(times[rows])
        if outcome.rejected:
            outputs.dead_letters.append((bundle, outcome.rejected))
        outputs.used += len(times) - len(outcome.rejected)

    def _touch(self, streams: Iterable[str]) -> None:
        known = self.engine.streams.keys() & streams
        self._unsaved |= known
        self._unreported |= known

    async def _hand_over(self, outputs: _Outputs) -> None:
        # A lone stream must not stand still for each delivery. With many, other lanes fill the wait.
        await self.sending.room(_SENDINGS_AHEAD if len(self.engine.streams) < _FEW_STREAMS else 1)
        self.sending.start(self._send(outputs))

    async def _send(self, outputs: _Outputs) -> None:
        await self._context.send_predictions(self._number, outputs.predictions)
        for bundle, rejected in outputs.dead_letters:
            await self._context.send_dead_letters(self._number, bundle, rejected)
        latencies = time.time() - np.concatenate([*outputs.arrivals, []])
        self._context.job.monitor.processed(len(latencies), outputs.used - len(latencies), latencies)

    def _report(self) -> Coroutine[Any, Any, None]:
        reports = self.engine.reports(self._unreported)
        self._unreported, self._reported_at = set(), time.monotonic()
        self._context.job.monitor.observe(self._number, reports)
        return self._context.send_reports(self._number, reports)

    def _checkpoint(self) -> Coroutine[Any, Any, None]:
        """Copy the state now, between batches, and return the work of writing it."""
        changes = Changes(stale_heads=self._stale.stale_heads, stale_parts=self._stale.stale_parts)
        for stream in self._unsaved:
            self._stored.save(changes, stream, self.engine.save(stream), self._seen.of(stream))
        self._unsaved, self._saved_at = set(), time.monotonic()
        return self._write(changes, self._next_offset, self.sending.wait())

    async def _write(self, changes: Changes, offset: int, outputs_delivered: Awaitable[None]) -> None:
        context = self._context
        await outputs_delivered
        await context.daily_table.write(self._number, changes.parts)
        await context.priors_table.write(self._number, changes.heads)
        self._stale = Changes(stale_heads=changes.stale_heads, stale_parts=changes.stale_parts)
        # Only the partition's owner can commit, so success shows that no successor relies on the old records.
        if await context.consumer.commit_now({self._partition: self.commit_at(offset)}):
            self._committed, self._stale = offset, Changes()
            await context.priors_table.write(self._number, dict.fromkeys(changes.stale_heads))
            await context.daily_table.write(self._number, dict.fromkeys(changes.stale_parts))

    @contextlib.contextmanager
    def _training(self) -> Iterator[None]:
        if self._abandoned:  # a thread cannot be cancelled from outside
            raise asyncio.CancelledError
        started = time.monotonic()
        self.due = started + _TRAINING_SECONDS
        yield
        self._loop.call_soon_threadsafe(self._context.job.monitor.trained, time.monotonic() - started)
