"""Sending messages to the events topic."""

from collections.abc import Sequence
from types import TracebackType
from typing import Self

from confluent_kafka import KafkaError, Message, Producer

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.clients import configuration, explained
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.limits import MAX_NAME_LENGTH

_DELIVERY_SECONDS = 60


class Sender:
    """Leaving the `with` block waits until Kafka has every message, and raises if it has not."""

    def __init__(self, cluster: Cluster) -> None:
        Topics(cluster).ensure(cluster.events)
        self._topic = cluster.events
        self._failure: KafkaError | None = None
        self._producer = Producer(
            configuration(cluster)
            | {
                "enable.idempotence": True,
                "partitioner": "murmur2_random",  # as Java's clients do
                "linger.ms": 2,
                "message.max.bytes": 1_040_000,
                "batch.size": 250_000,
                "queue.buffering.max.kbytes": 32_000,
                "message.timeout.ms": _DELIVERY_SECONDS * 1000,
                "delivery.report.only.error": True,
                "on_delivery": self._note_failure,
            }
        )

    def send(self, messages: Sequence[bytes], keys: Sequence[str]) -> None:
        produce, topic = self._producer.produce, self._topic
        with explained(f"cannot send to {topic}"):
            for message, key in zip(messages, keys, strict=True):
                while True:
                    try:
                        produce(topic, message, key[:MAX_NAME_LENGTH])
                        break
                    except BufferError:
                        self._check(wait=0.01)
            self._check(wait=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with explained(f"cannot send to {self._topic}"):
            waiting = self._producer.flush(1 if self._failure else _DELIVERY_SECONDS + 5)
            if kind is None:
                self._check(wait=0)
        if waiting and kind is None:
            raise PriorflowError(f"Kafka has not confirmed {waiting:,} messages to {self._topic}")

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        self._failure = self._failure or error

    def _check(self, wait: float) -> None:
        self._producer.poll(wait)
        if self._failure:
            raise PriorflowError(f"Kafka did not take a message for {self._topic}: {self._failure.str()}")
