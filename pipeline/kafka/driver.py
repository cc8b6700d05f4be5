"""A Faust transport driver on confluent-kafka, so that librdkafka does the protocol, retries, TLS and SASL.

Faust spends four asyncio tasks on each message, acknowledges one whose agent failed, and commits without waiting for
what was sent. So here one Faust message holds a whole fetch, the next poll waits until the agents are done with it,
and only the app commits. No rebalance can come in the middle of a batch.

This is the only file with private names of Faust's: those that `faust.transport.base.Consumer` declares abstract.
"""

import asyncio
import itertools
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, cast, override

import confluent_kafka as kafka
import msgspec
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.aio import AIOConsumer
from faust.serializers.codecs import Codec
from faust.transport import base
from faust.types import TP, AppT, ConsumerMessage

from priorflow.pipeline.kafka.clients import CONNECT_SECONDS, consumer_configuration
from priorflow.pipeline.kafka.records import Records
from priorflow.pipeline.kafka.sender import Sender
from priorflow.pipeline.kafka.topics import Topics

log = logging.getLogger("priorflow")

# Enough that a stream among many has several events in each.
_FETCH_RECORDS, _FETCH_BYTES = 25_000, 4_000_000
_POLL_SECONDS = 0.05
_SETTINGS = {
    # The same numbers of partitions go to the same worker, and everything is taken back at each rebalance.
    "partition.assignment.strategy": "range",
    "heartbeat.interval.ms": 1_000,
    "max.poll.interval.ms": 900_000,  # which a recovery must fit within
    "topic.metadata.refresh.interval.ms": 10_000,  # how soon new partitions are read
    "statistics.interval.ms": 500,
    # librdkafka unpacks a whole fetch at once, and messages may have been compressed several thousand times over.
    "fetch.max.bytes": 64_000,
    "message.max.bytes": 64_000,  # of a fetch, too. Kafka always sends one batch, however large
    "fetch.wait.max.ms": 100,
}
# On these librdkafka would skip records, or wait for ever.
_FATAL = {
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
}


class Commit(NamedTuple):
    """A committed offset. The rest travels as its metadata."""

    offset: int
    topic_id: str = ""
    epoch: int = 0


class Fetch:
    """What an agent receives. `with fetch as records:` tells the driver when it is done, or what went wrong."""

    def __init__(self, records: Records) -> None:
        self._records: Records | None = records
        self.done: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def __enter__(self) -> Records:
        records, self._records = self._records, None  # Faust holds on to its last event
        return cast(Records, records)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        if isinstance(error, Exception):
            self.done.set_exception(error)
            return True  # or Faust would start the agent again
        if error is None:
            self.done.set_result(None)
        return False


class _AsItIs(Codec):
    """A Fetch never was bytes, so there is nothing to decode."""

    @override
    def loads(self, s: Any) -> Any:
        return s


AS_IT_IS = _AsItIs()


class Producer(base.Producer):
    """The app sends whole batches through `sender`, where Faust would make a future for each record."""

    def __post_init__(self) -> None:
        self.sender = Sender(cast(Transport, self.transport).topics, patience_seconds=0)

    @override
    async def flush(self) -> None:
        if self.sender.poll(0) < self.sender.sent:
            await asyncio.to_thread(self.sender.flush)


class Consumer(base.Consumer):
    """After an assignment nothing is read until the app calls `seek_wait`. Until then, it is offered again."""

    def __post_init__(self) -> None:
        topics = cast(Transport, self.transport).topics
        session = {"session.timeout.ms": 4_000 if topics.embedded else 10_000}  # the embedded one always waits it out
        self._client = AIOConsumer(
            consumer_configuration(topics.cluster) | _SETTINGS | session | {"stats_cb": self._note_positions}
        )
        self._assigned: set[TP] = set()
        self._starts: Mapping[TP, int] | None = {}  # None while an assignment has not been taken up
        self._held_back: list[TP] = []
        self._rebalances = 0
        self._record_bytes = 1.0
        self.positions: dict[TP, tuple[int, int]] = {}  # how far each has been read, and where it ends
        self.evicted = False  # whether the last partitions went without our leave

    @override
    async def subscribe(self, topics: Iterable[str]) -> None:
        await self._client.subscribe(
            list(topics), on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
        )

    async def poll(self) -> None:
        """Take part in any rebalance, and hand what has come to the agents."""
        rebalances = self._rebalances
        fetched = await self._getmany(self._assigned, _POLL_SECONDS)
        if self._starts is None:
            self.app.on_rebalance_start()
            await self.on_partitions_assigned(self._assigned)
            self.app.on_rebalance_end()
        elif rebalances == self._rebalances:  # or they are of partitions that have been given up since
            for partition, (records,) in fetched.items():
                message = self._to_message(partition, records)
                await self.callback(message)
                await cast(Fetch, message.value).done

    async def leave(self) -> None:
        """Give the partitions back, which spares the other workers the session timeout."""
        await self._client.close()

    @override
    def assignment(self) -> set[TP]:
        return set(self._assigned)

    @override
    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        await self._client.assign([TopicPartition(*partition, offset) for partition, offset in partitions.items()])
        self._starts, self._held_back = partitions, []

    async def hold_back(self, partitions: list[TP]) -> None:
        """Read all partitions but these."""
        if partitions != self._held_back:
            await self._client.resume(self._native(self._held_back))
            await self._client.pause(self._native(partitions))
            self._held_back = partitions

    async def bounds(self, partition: TP) -> tuple[int, int]:
        """Its first offset, and the one after its last."""
        first, end = await self._client.get_watermark_offsets(self._new_topicpartition(*partition), CONNECT_SECONDS)
        return first, end

    async def commits(self, partitions: Collection[TP]) -> dict[TP, Commit]:
        commits = {}
        for found in await self._client.committed(self._native(partitions), CONNECT_SECONDS):
            topic_id, _, epoch = (found.metadata or "").partition(" ")
            if found.error:
                raise KafkaException(found.error)
            if found.offset >= 0:
                commit = Commit(found.offset, topic_id, int(epoch) if epoch.isdecimal() else 0)
                commits[TP(found.topic, found.partition)] = commit
        return commits

    async def commit_now(self, commits: Mapping[TP, Commit]) -> bool:
        """False if the partitions are no longer surely ours."""
        offsets = [
            TopicPartition(*at, offset, f"{topic_id} {epoch}") for at, (offset, topic_id, epoch) in commits.items()
        ]
        try:
            results = await self._client.commit(offsets=offsets, asynchronous=False) if offsets else []
        except KafkaException as failure:
            raise_if_fatal(failure.args[0])
            return False
        return not any(result.error for result in results)

    @override
    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Mapping[TP, list[Records]]:
        """All of a topic's records come as one, under the partition of the first."""
        messages: list[kafka.Message] = await self._client.consume(1, timeout)
        if messages:
            room = _FETCH_BYTES // max(self._record_bytes, len(messages[0]))
            messages += await self._client.consume(int(min(room, _FETCH_RECORDS)), 0)
        if errors := list(filter(None, map(kafka.Message.error, messages))):
            for error in errors:
                raise_if_fatal(error)
            log.warning("waiting for Kafka: %s", errors[0].str())
            messages = [message for message in messages if message.error() is None]
        by_topic: defaultdict[Any, list[kafka.Message]] = defaultdict(list)
        for topic, run in itertools.groupby(messages, kafka.Message.topic):
            by_topic[topic] += run
        self._record_bytes = max(sum(map(len, messages)) / max(len(messages), 1), 1)
        return {TP(topic, own[0].partition() or 0): [Records.of(topic, own)] for topic, own in by_topic.items()}

    @override
    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        _, offset, milliseconds = record.places[0].item()
        message = ConsumerMessage(*tp, offset, milliseconds / 1000, 0, None, None, cast(Any, Fetch(record)), None, 0, 0)
        message.generation_id = self.app.consumer_generation_id  # Faust's streams drop any other
        return message

    @override
    def _new_topicpartition(self, topic: str, partition: int) -> Any:
        return TopicPartition(topic, partition)

    def _unused(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotImplementedError("only Faust's own recovery, commits and topic creation would call this")

    _commit = _seek = seek_to_committed = position = highwater = highwaters = earliest_offsets = _unused
    create_topic = topic_partitions = key_partition = _unused

    def _native(self, partitions: Iterable[TP]) -> list[TopicPartition]:
        return [self._new_topicpartition(*partition) for partition in partitions]

    async def _on_assign(self, client: AIOConsumer, partitions: list[TopicPartition]) -> None:
        await client.assign([])
        self._assigned, self._starts = {TP(at.topic, at.partition) for at in partitions}, None
        self._rebalances += 1

    async def _on_revoke(self, client: AIOConsumer, partitions: list[TopicPartition], evicted: bool = False) -> None:
        self.evicted = evicted
        await self.on_partitions_revoked(self.assignment())
        self._assigned, self._starts, self._held_back, self.positions = set(), {}, [], {}
        self._rebalances += 1

    async def _on_lost(self, client: AIOConsumer, partitions: list[TopicPartition]) -> None:
        await self._on_revoke(client, partitions, evicted=True)

    async def _note_positions(self, statistics: str) -> None:
        topics = msgspec.json.decode(statistics)["topics"]
        for partition, start in (self._starts or {}).items():
            known = topics.get(partition.topic, {}).get("partitions", {}).get(str(partition.partition))
            if known and known["ls_offset"] >= 0:
                self.positions[partition] = max(known["app_offset"], start), known["ls_offset"]


class Transport(base.Transport):
    Consumer = Consumer
    Producer = Producer
    driver_version = f"confluent-kafka={kafka.version()}"

    def __init__(self, app: AppT, topics: Topics) -> None:
        super().__init__(app.conf.broker, app)
        self.topics = topics


def raise_if_fatal(error: KafkaError) -> None:
    if error.fatal() or error.code() in _FATAL:
        raise KafkaException(error)
