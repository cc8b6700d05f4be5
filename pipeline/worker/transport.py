"""A Faust transport that moves whole batches.

Faust creates four asyncio tasks per message before an agent sees it, acknowledges a message whose handler failed,
and commits without waiting for what was sent. So Faust keeps the group membership and the connections, while
fetching, delivery and commits go through the two classes here. They use private hooks of the pinned versions of
Faust and aiokafka.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import aiokafka
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from mode.utils.futures import maybe_async

from priorflow.pipeline.worker.records import Fetched, keep_fetches_packed
from priorflow.pipeline.worker.requests import encode_requests_flat


class Commit(NamedTuple):
    """A committed offset. The rest travels as its metadata."""

    offset: int
    topic_id: str = ""
    epoch: int = 0


class _FetcherOnDemand(Fetcher):  # type: ignore[misc]
    """While it is held it asks Kafka for nothing. aiokafka's own asks again as soon as an answer is taken."""

    _held: asyncio.Future[None] | None = None

    def hold(self) -> None:
        self._held = self._held or self._loop.create_future()

    def release(self) -> None:
        self._notify(self._held)
        self._held = None

    def _get_actions_per_node(self, assignment: object) -> Any:
        return ([], {}, None, False, [self._held]) if self._held else super()._get_actions_per_node(assignment)


class _Unthreaded(driver.AIOKafkaConsumerThread):
    """Runs aiokafka on the main loop, which nothing here holds for long. A thread would only fight it for the GIL."""

    async def maybe_start(self) -> bool:
        await self.on_start()
        return True

    async def stop(self) -> None:
        if self._consumer:
            await self._consumer.stop()

    async def call_thread(self, fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await maybe_async(fun(*args, **kwargs))

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self.consumer.on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.consumer.on_partitions_assigned(assigned, generation_id)

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        keep_fetches_packed()
        aiokafka.consumer.consumer.Fetcher = _FetcherOnDemand
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = 20  # a partition that has become free waits this long for the next request
        consumer._fetch_max_bytes = 2 << 20
        return consumer


class BatchConsumer(driver.Consumer):
    """Nothing is fetched or committed but by these methods."""

    def _new_consumer_thread(self) -> _Unthreaded:
        return _Unthreaded(self, loop=self.loop, thread_loop=self.loop, beacon=self.beacon)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take batches that pass it by for a stalled stream."""

    @property
    def _kafka(self) -> Any:
        return self._thread._ensure_consumer()

    async def fetch(self, partitions: Collection[TP], seconds: float) -> dict[TP, list[Fetched]]:
        self._kafka._fetcher.release()
        fetched: dict[TP, list[Fetched]] = await self._kafka.getmany(
            *_native(partitions), timeout_ms=int(seconds * 1000)
        )
        if fetched:
            self._kafka._fetcher.hold()
        return fetched

    def skip(self, partition: TP, known: Fetched) -> bool:
        """Do not fetch this batch, if it is the next. Return whether it was."""
        if is_next := self.progress(partition)[0] == known.first:
            self._kafka.seek(aiokafka.TopicPartition(*partition), known.offset + 1)
        return is_next

    def read_only(self, starts: Mapping[TP, int]) -> None:
        """Read these partitions from these offsets, and no others."""
        self._kafka.pause(*self._kafka.assignment())
        for partition, offset in zip(_native(starts), starts.values(), strict=True):
            self._kafka.seek(partition, offset)
            self._kafka.resume(partition)

    async def bounds(self, partitions: Collection[TP]) -> dict[TP, tuple[int, int]]:
        """Each partition's first offset, and the one after its last."""
        if not partitions:
            return {}
        firsts = await self._kafka.beginning_offsets(_native(partitions))
        ends = await self._kafka.end_offsets(_native(partitions))
        return {partition: (firsts[partition], ends[partition]) for partition in partitions}

    async def commits(self, partitions: Collection[TP]) -> dict[TP, Commit]:
        found = await self._kafka._coordinator.fetch_committed_offsets(_native(partitions))
        commits = {}
        for partition, (offset, metadata) in found.items():
            topic_id, _, epoch = (metadata or "").partition(" ")
            if offset >= 0:
                commits[partition] = Commit(offset, topic_id, int(epoch) if epoch.isdecimal() else 0)
        return commits

    async def commit_now(self, commits: Mapping[TP, Commit]) -> bool:
        """False if the partitions are no longer surely ours."""
        offsets = [(offset, f"{topic_id} {epoch}") for offset, topic_id, epoch in commits.values()]
        try:
            await self._kafka.commit(dict(zip(_native(commits), offsets, strict=True)))
        except CommitFailedError, IllegalStateError:
            return False
        except KafkaError as error:
            if error.retriable:
                return False
            raise
        return True

    def progress(self, partition: TP) -> tuple[int, int]:
        """The next offset to be handed over, and how many records the broker was last known to have beyond it."""
        state = self._kafka._subscription._subscription.assignment.state_value(partition)
        if state is None or state._position is None:
            return 0, 0
        return state._position, max((state.lso or state.highwater or 0) - state._position, 0)


class BatchProducer(driver.Producer):
    """Keeps a producer per topic: each has one request under way at a time, so topics would wait for each other."""

    def __post_init__(self) -> None:
        super().__post_init__()
        encode_requests_flat()
        self._by_topic: dict[str, asyncio.Task[Any]] = {}

    async def on_stop(self) -> None:
        for starting in self._by_topic.values():
            await (await starting).stop()
        await super().on_stop()

    async def _started_producer(self) -> Any:
        producer = self._new_producer()
        await producer.start()
        return producer

    def _settings_extra(self) -> Mapping[str, Any]:
        return {"acks": "all", "enable_idempotence": True}

    async def deliver(self, topic: str, batches: Mapping[int, Any]) -> list[int]:
        """Send one batch to each of these partitions. Return their first offsets once Kafka has them all."""
        if topic not in self._by_topic:
            self._by_topic[topic] = asyncio.create_task(self._started_producer())
        producer = await asyncio.shield(self._by_topic[topic])
        sent = [await producer.send_batch(batch, topic, partition=number) for number, batch in batches.items()]
        return [receipt.offset for receipt in await asyncio.gather(*sent)]


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer
    Producer = BatchProducer


def _native(partitions: Collection[TP]) -> list[Any]:
    return [aiokafka.TopicPartition(*partition) for partition in partitions]
