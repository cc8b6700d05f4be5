"""Reading a topic without joining a consumer group."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.clients import CONNECT_SECONDS, consumer_configuration, explained
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.topics import Topics

Read = Callable[[float], list[Message]]

_BATCH = 10_000


@contextlib.contextmanager
def follow(cluster: Cluster, topic: str, from_start: bool) -> Iterator[Read]:
    """Yield a function that waits up to so many seconds for records, and returns those that have come."""
    topics = Topics(cluster)
    topics.ensure(topic)
    consumer = _lone_consumer(cluster)

    def read(wait: float) -> list[Message]:
        records = _next_records(consumer, wait)
        for record in records:
            if error := record.error():
                raise PriorflowError(f"cannot read {topic}: {error.str()}")
        return records

    with contextlib.closing(consumer), explained(f"cannot read {topic}"):
        partitions = [
            TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(topics.known[topic].partitions)
        ]
        if not from_start:
            for partition in partitions:
                partition.offset = _end_of(consumer, partition)
        consumer.assign(partitions)
        yield read


def read_table(cluster: Cluster, topic: str, partitions: Collection[int]) -> Iterator[Message]:
    """Yield a compacted topic's records, up to where each of these partitions ends."""
    unfinished = set(partitions)
    with contextlib.closing(_lone_consumer(cluster, report_ends=True)) as consumer, explained(f"cannot read {topic}"):
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
        while unfinished:
            for record in _next_records(consumer, 1):
                if not (error := record.error()):
                    yield record
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition())
                else:
                    raise KafkaException(error)


def _lone_consumer(cluster: Cluster, report_ends: bool = False) -> Consumer:
    """It names the workers' group, so needs no rights to another, but neither joins it nor commits."""
    return Consumer(consumer_configuration(cluster) | {"fetch.wait.max.ms": 10, "enable.partition.eof": report_ends})


def _next_records(consumer: Consumer, wait: float) -> list[Message]:
    first = consumer.poll(wait)
    return [] if first is None else [first, *consumer.consume(_BATCH, 0)]


def _end_of(consumer: Consumer, partition: TopicPartition) -> int:
    deadline = time.monotonic() + CONNECT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(KafkaException):  # a new topic's leader needs a moment
            return consumer.get_watermark_offsets(partition, CONNECT_SECONDS)[1]
        time.sleep(0.1)
    return consumer.get_watermark_offsets(partition, CONNECT_SECONDS)[1]


def dead_letter_json(record: Message) -> bytes:
    """A dead letter's headers, key and value as one JSON object."""
    parts = dict(record.headers() or ()) | {"key": record.key(), "value": record.value()}
    return msgspec.json.encode(
        {
            name: part.decode(errors="backslashreplace") if isinstance(part, bytes) else part
            for name, part in parts.items()
        }
    )
