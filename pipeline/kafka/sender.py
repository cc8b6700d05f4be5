"""Sending records, in order and without loss. librdkafka batches them and retries."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.clients import configuration, explained
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.topics import Topics

type Key = str | bytes | None
type Headers = list[tuple[str, Any]]

_BATCH_BYTES = 250_000  # a request holds one batch, and some services take none over 1 MB
_QUEUED_KILOBYTES = 32_000


class Sender:
    def __init__(self, topics: Topics, patience_seconds: int = 60) -> None:
        """`topics` must know all that will be written to. With a patience of 0 it never gives up, or leaves a gap."""
        limits = [topic.record_bytes for topic in topics.known.values()]
        self.sent = 0
        self._failure: str | None = None
        self._producer = Producer(
            configuration(topics.cluster)
            | {
                "enable.idempotence": True,
                "enable.gapless.guarantee": not patience_seconds,
                "partitioner": "murmur2_random",  # as Java's clients do
                "linger.ms": 2,
                "message.max.bytes": max(limits) + 100,  # it counts some framing too
                "batch.size": min(_BATCH_BYTES, *limits),
                "queue.buffering.max.kbytes": max(_QUEUED_KILOBYTES, max(limits) // 1000),
                "message.timeout.ms": patience_seconds * 1000,
                "delivery.report.only.error": True,
                "on_delivery": self._note_failure,
            }
        )

    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Iterable[Key] = itertools.repeat(None),
        partition: int = -1,
        headers: Headers | None = None,
    ) -> None:
        """Without a partition, each record goes to its key's. Waits while the queue is full."""
        produce = functools.partial(self._producer.produce, headers=headers) if headers else self._producer.produce
        with explained(f"cannot send to {topic}"):
            for value, key in zip(values, keys, strict=False):
                while True:
                    try:
                        produce(topic, value, key, partition)
                        break
                    except BufferError:
                        self.poll(0.01)
        self.sent += len(values)
        self.poll(0)

    def poll(self, seconds: float) -> int:
        """Return how many records Kafka has confirmed so far, or raise if it has refused one."""
        with explained("Kafka did not take a record"):
            self._producer.poll(seconds)
        if self._failure:
            raise PriorflowError(self._failure)
        return self.sent - len(self._producer)

    def flush(self) -> None:
        with explained("Kafka did not take a record"):
            while self._producer.flush(0.1):
                self.poll(0)
        self.poll(0)

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._failure:
            self._failure = f"Kafka did not take a record for {message.topic()}: {error.str()}"


@contextlib.contextmanager
def events_sender(cluster: Cluster) -> Iterator[Callable[[Sequence[bytes], Sequence[str]], None]]:
    """Yield a function that sends messages and their keys to the events topic. The block ends once Kafka has all."""
    topics = Topics(cluster)
    topics.ensure(cluster.events)
    sender = Sender(topics)
    try:
        yield functools.partial(sender.send, cluster.events)
    finally:
        sender.flush()
