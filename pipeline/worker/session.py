"""The work of one assignment of partitions: recover their state, then fetch for the router and the lanes."""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple

from faust.types import TP

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.worker.context import Context
from priorflow.pipeline.worker.lane import Lane, Shared
from priorflow.pipeline.worker.pool import Pool
from priorflow.pipeline.worker.records import Fetched
from priorflow.pipeline.worker.router import Router
from priorflow.pipeline.worker.stage import STUCK_SECONDS, Errand, Stage
from priorflow.pipeline.worker.transport import Commit

log = logging.getLogger("priorflow")

_TICK_SECONDS = 0.25
_BUNDLE_WAIT_SECONDS = 0.002


class Fetch(NamedTuple):
    """One event for the Faust agent: all that one request to Kafka brought."""

    offers: list[tuple[Stage, TP, list[Fetched]]]
    taken: asyncio.Event

    def hand_over(self) -> None:
        for stage, partition, records in self.offers:
            stage.offer(partition, records)
        self.offers.clear()  # Faust holds on to its last event, which must not keep an ended session's state
        self.taken.set()


class Session:
    def __init__(
        self, context: Context, assigned: Collection[TP], to_agent: Callable[[Fetch], Awaitable[None]]
    ) -> None:
        self._context, self._to_agent = context, to_agent
        self._inputs = sorted(partition for partition in assigned if partition.topic == context.cluster.events)
        self._homes = sorted(partition for partition in assigned if partition.topic == context.cluster.by_stream)
        self._lanes: dict[TP, Lane] = {}
        self._stages: dict[TP, Stage] = {}
        self._room = asyncio.Event()
        self._finishing = asyncio.Event()
        self._recovery_due = time.monotonic() + STUCK_SECONDS
        self.ready = False
        context.outputs.bundles.on_delivered = self._pass_on

    @property
    def stuck(self) -> bool:
        dues = [min(stage.due, stage.saving.due) for stage in self._stages.values()]
        dues += [outbox.due for outbox in self._context.outputs.outboxes]
        return min(dues if self.ready else [self._recovery_due]) < time.monotonic()

    def finish(self) -> None:
        """Have `run` stop fetching, deliver and save what is under way, and end."""
        self._finishing.set()

    async def run(self) -> None:
        monitor = self._context.job.monitor
        try:
            await self._recover()
            async with asyncio.TaskGroup() as group:
                stages = [group.create_task(stage.run()) for stage in set(self._stages.values())]
                loops = [group.create_task(self._fetch()), group.create_task(self._tick())]
                senders = [group.create_task(outbox.run()) for outbox in self._context.outputs.outboxes]
                self.ready = True
                monitor.set_ready(True)
                await self._finishing.wait()
                monitor.set_ready(False)
                for loop in loops:
                    loop.cancel()
                for stage in self._stages.values():
                    stage.finish()
                await asyncio.gather(*stages)
                await self._context.outputs.delivered()
                for sender in senders:
                    sender.cancel()
        finally:
            monitor.set_ready(False)
            for stage in self._stages.values():
                stage.saving.cancel()

    async def _recover(self) -> None:
        began = time.monotonic()
        starts = await self._starts([*self._inputs, *self._homes])
        await self._read_changelogs()
        resets: Counter[str] = Counter()
        shared = Shared(Pool(self._context.outputs), Errand(self._wake), self._live_streams, self._room.set)
        for partition in self._homes:
            lane = Lane(self._context, shared, partition, starts[partition])
            resets += await asyncio.to_thread(lane.checkpoints.recover)
            for table in (self._context.priors_table, self._context.daily_table):
                table.trim(partition.partition)
            self._lanes[partition] = lane
            self._recovery_due = time.monotonic() + STUCK_SECONDS
        offsets = {partition: start.offset for partition, start in starts.items()}
        # Committing an epoch claims it: only the owner can, and the next owner will take a higher one.
        claims = {partition: lane.checkpoints.commit_at(offsets[partition]) for partition, lane in self._lanes.items()}
        while claims and not await self._context.consumer.commit_now(claims):
            await asyncio.sleep(_TICK_SECONDS)
        router = Router(self._context, {partition: offsets[partition] for partition in self._inputs}, self._room.set)
        self._stages = {**self._lanes, **dict.fromkeys(self._inputs, router)}
        self._context.consumer.read_only(offsets)
        for cause, count in resets.items():
            log.warning("%d streams were saved by a different set-up: %s", count, cause)
        numbers = [partition.partition for partition in self._homes]
        log.info(
            "ready: recovered %d streams of partitions %s in %.2f s",
            self._live_streams(),
            numbers,
            time.monotonic() - began,
        )

    async def _starts(self, partitions: list[TP]) -> dict[TP, Commit]:
        consumer, known = self._context.consumer, self._context.job.topics.known
        commits = await consumer.commits(partitions)
        starts = {}
        for partition, (first, end) in (await consumer.bounds(partitions)).items():
            topic_id = known[partition.topic].id
            offset, committed_id, epoch = commits.get(partition, Commit(first))
            if committed_id not in ("", topic_id):
                log.warning("%s was recreated; reading partition %d from its beginning", *partition)
                offset = first
            elif offset > end:  # new messages would take offsets that count as seen
                raise PriorflowError(
                    f"{partition.topic} partition {partition.partition} ends at {end}, but was read up to {offset}: "
                    "Kafka has lost records, so start afresh under a new --prefix"
                )
            elif offset < first:
                log.error("Kafka deleted %d unread records of %s partition %d", first - offset, *partition)
            starts[partition] = Commit(max(offset, first), topic_id, epoch)
        return starts

    async def _read_changelogs(self) -> None:
        context, numbers = self._context, [partition.partition for partition in self._homes]
        # A head is written after its parts, so the parts are read after the heads and are sure to be there.
        for table in (context.priors_table, context.daily_table):
            table.keep_only(numbers)
            bounds = await context.consumer.bounds([table.changelog(number) for number in numbers])
            starts = {at: max(first, table.unread_from(at.partition)) for at, (first, _) in bounds.items()}
            context.consumer.read_only(starts)
            while unread := [at for at, (_, end) in bounds.items() if context.consumer.progress(at)[0] < end]:
                for changelog, records in (await context.consumer.fetch(unread, 0.1)).items():
                    table.absorb(changelog.partition, records)
                    self._recovery_due = time.monotonic() + STUCK_SECONDS

    async def _fetch(self) -> None:
        while self._stages:
            self._room.clear()
            wanted = [partition for partition, stage in self._stages.items() if partition not in stage.inbox]
            if not wanted:
                await self._room.wait()
                continue
            # While some stage is full, look again soon: it may have room by then.
            records = await self._context.consumer.fetch(wanted, 1 if len(wanted) == len(self._stages) else 0.001)
            if records:
                fetch = Fetch([(self._stages[at], at, own) for at, own in records.items()], asyncio.Event())
                await self._to_agent(fetch)
                await fetch.taken.wait()
                await asyncio.sleep(0)  # let the stages empty their inboxes
                with contextlib.suppress(TimeoutError):  # or the next fetch would bring back the bundles just sent
                    async with asyncio.timeout(_BUNDLE_WAIT_SECONDS):
                        await self._context.outputs.bundles.delivered()

    def _pass_on(self, home: int, batch: object, offset: int) -> None:
        lane = self._lanes.get(TP(self._context.cluster.by_stream, home))
        if lane and not self._finishing.is_set():
            lane.take_sent(Fetched.from_sent(batch, offset))

    async def _tick(self) -> None:
        while True:
            self._wake()
            lags: Counter[int] = Counter()
            for partition, stage in self._stages.items():
                waiting = self._context.consumer.progress(partition)[1] + stage.waiting(partition)
                lane = self._lanes.get(partition)
                lags[partition.partition] += round(waiting * lane.messages_per_record) if lane else waiting
            self._context.job.monitor.set_lag(lags)
            await asyncio.sleep(_TICK_SECONDS)

    def _wake(self) -> None:
        for stage in self._stages.values():
            stage.wake()

    def _live_streams(self) -> int:
        return sum(len(lane.engine.streams) for lane in self._lanes.values())
