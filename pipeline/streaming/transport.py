"""A Faust transport that moves whole batches.

Faust creates four asyncio tasks per message before an agent sees it, acknowledges a message whose handler failed,
and commits without waiting for what was sent. So Faust keeps the group membership and the connections, while
fetching, delivery and commits go through the two classes here. They use private hooks of the pinned versions of
Faust and aiokafka; no other module does so for aiokafka.
"""

import asyncio
import time
from collections.abc import Collection, Coroutine, Iterator, Mapping, Sequence
from itertools import count, repeat, takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

import aiokafka
from aiokafka.consumer import fetcher
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

Result = TypeVar("Result")
Headers = Sequence[tuple[str, bytes]]

BATCH_BYTES = 900_000


class Record(Protocol):
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None


class Commit(NamedTuple):
    """A committed offset. The rest travels as its metadata."""

    offset: int
    topic_id: str = ""
    epoch: int = 0


class _BareRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    """Hands on the parser's own records. Wrapping each would cost more than tracking its prior does."""

    def __iter__(self) -> Iterator[Record]:
        return self._records_iterator  # type: ignore[no-any-return]

    def _consumer_record(self, tp: TP, record: Record) -> Record:
        return record


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        fetcher.PartitionRecords = _BareRecords
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = 50  # a partition that has become free waits this long for the next request
        consumer._fetch_max_bytes = int(__import__("os").environ.get("TF", 4 << 20))
        return consumer


class BatchConsumer(driver.Consumer):
    """Nothing is fetched or committed but by these methods. aiokafka runs on its own thread, to keep heartbeats."""

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would take batches that pass it by for a stalled stream."""

    @property
    def _kafka(self) -> Any:
        return self._thread._ensure_consumer()

    async def _on_thread(self, work: Coroutine[Any, Any, Result]) -> Result:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    async def fetch(self, partitions: Collection[TP], seconds: float) -> dict[TP, list[Record]]:
        fetching = self._kafka.getmany(*_native(partitions), timeout_ms=int(seconds * 1000))
        fetched: dict[TP, list[Record]] = await self._on_thread(fetching)
        return fetched

    async def read_only(self, starts: Mapping[TP, int]) -> None:
        """Read these partitions from these offsets, and no others."""

        async def work() -> None:
            self._kafka.pause(*self._kafka.assignment())
            for partition, offset in zip(_native(starts), starts.values(), strict=True):
                self._kafka.seek(partition, offset)
                self._kafka.resume(partition)

        await self._on_thread(work())

    async def bounds(self, partitions: Collection[TP]) -> dict[TP, tuple[int, int]]:
        """Each partition's first offset, and the one after its last."""
        if not partitions:
            return {}
        firsts = await self._on_thread(self._kafka.beginning_offsets(_native(partitions)))
        ends = await self._on_thread(self._kafka.end_offsets(_native(partitions)))
        return {partition: (firsts[partition], ends[partition]) for partition in partitions}

    async def commits(self, partitions: Collection[TP]) -> dict[TP, Commit]:
        found = await self._on_thread(self._kafka._coordinator.fetch_committed_offsets(_native(partitions)))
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
            await self._on_thread(self._kafka.commit(dict(zip(_native(commits), offsets, strict=True))))
        except (CommitFailedError, IllegalStateError):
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

    async def deliver(
        self,
        topic: str,
        partition: int,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
    ) -> range:
        """Return, with their offsets, once Kafka has all these records. After a failure none that follow is sent."""
        if topic not in self._by_topic:
            self._by_topic[topic] = asyncio.create_task(self._started_producer())
        producer, now = await asyncio.shield(self._by_topic[topic]), int(time.time() * 1000)
        sent, offsets = 0, range(0)
        while sent < len(values):
            batch = producer.create_batch()
            rest = keys[sent:], values[sent:], headers[sent:] if headers else repeat([])
            # The builder gives None once it is full. This loop runs for every prediction, so it stays in C.
            appended = takewhile(bool, map(batch._builder.append, count(), repeat(now), *rest))
            batch._relative_offset = size = sum(map(bool, appended))
            delivery = await (await producer.send_batch(batch, topic, partition=partition))
            offsets = range(offsets.start if sent else delivery.offset, delivery.offset + size)
            sent += size
        return offsets


class BatchTransport(driver.Transport):
    Consumer = BatchConsumer
    Producer = BatchProducer


def _native(partitions: Collection[TP]) -> list[Any]:
    return [aiokafka.TopicPartition(*partition) for partition in partitions]
