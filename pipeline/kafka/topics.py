"""Creating the topics, and noticing when they change under a worker."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import ConfigResource, ResourceType
from confluent_kafka.cimpl import NewTopic

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.clients import CONNECT_SECONDS, configuration, connect, explained, is_embedded
from priorflow.pipeline.kafka.cluster import Cluster

log = logging.getLogger("priorflow")

_DEFAULT_MESSAGE_BYTES = 1_048_588
_LARGEST_RECORD_BYTES = 8_000_000
_FRAMING_BYTES = 200
_WEEK_MS = 7 * 86_400_000
_CHANGELOG = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted, and recovery reads all that is left.
    "segment.ms": "600000",
    "segment.bytes": str(64 << 20),
    "min.cleanable.dirty.ratio": "0.2",
    "delete.retention.ms": "3600000",
}


@dataclass(frozen=True)
class Topic:
    id: str
    partitions: int
    record_bytes: int = 0  # the most that a record's key, value and headers may have


class Topics:
    """A cluster's topics for one prefix, as they stood when `ensure` ran."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._admin, self._metadata = connect(cluster)
        self.embedded = is_embedded(self._metadata)
        self.known: dict[str, Topic] = {}

    @property
    def input_partitions(self) -> list[tuple[str, int]]:
        return [(name, number) for name in self.cluster.inputs for number in range(self.known[name].partitions)]

    def ensure(self, *names: str) -> None:
        """Create those of the topics that are missing."""
        if missing := [name for name in names if name not in self._metadata.topics]:
            self._create(missing)
            log.info("created the topics %s", ", ".join(missing))
            for name in {self.cluster.input_topic, *self.cluster.label_topics}.intersection(missing):
                log.warning("the input topic %s did not exist, and is empty; is it spelt right?", name)
        deadline = time.monotonic() + 4 * CONNECT_SECONDS
        with explained(f"cannot use the topics {', '.join(names)}"):
            while gone := [name for name, topic in self._describe(names).items() if topic is None]:
                if time.monotonic() > deadline:
                    raise PriorflowError(f"the topic {gone[0]} was created, but has not appeared")
                time.sleep(0.1)
            described = self._describe(names)
        for name, topic in described.items():
            limit = int(self._setting(name, "max.message.bytes", str(_DEFAULT_MESSAGE_BYTES)))
            if topic:
                self.known[name] = replace(topic, record_bytes=min(limit, _LARGEST_RECORD_BYTES) - _FRAMING_BYTES)

    def ensure_all(self) -> None:
        cluster = self.cluster
        self.ensure(*cluster.topics)
        counts = {name: self.known[name].partitions for name in cluster.state_topics}
        if len(set(counts.values())) > 1:
            raise PriorflowError(
                f"these topics must have equally many partitions, and have {counts}; their number cannot be "
                "changed, so start under a new --prefix with the --partitions that you want"
            )
        for name in (cluster.priors_changelog, cluster.daily_changelog):
            if (policy := self._setting(name, "cleanup.policy", "compact")) != "compact":
                raise PriorflowError(f"{name} has cleanup.policy={policy}, which would lose state; set it to compact")

    def check_unchanged(self) -> None:
        """Raise PriorflowError if a topic that holds work has changed, or KafkaException if Kafka does not answer."""
        for name, topic in self._describe((*self.cluster.inputs, *self.cluster.state_topics)).items():
            if topic is None:  # also seen while a broker starts; a new topic of the name will have a new id
                raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, f"the topic {name} is missing"))
            if topic.id != self.known[name].id:
                raise recreated(name)
            if topic.partitions != self.known[name].partitions:
                if name not in self.cluster.inputs:
                    raise PriorflowError(f"the topic {name} was given more partitions, which its state cannot follow")
                log.warning("%s now has %d partitions; each stream keeps its state", name, topic.partitions)
                self.known[name] = replace(self.known[name], partitions=topic.partitions)

    def _describe(self, names: tuple[str, ...]) -> dict[str, Topic | None]:
        if self.embedded:  # it has no admin requests, and its topics never change
            listed = self._admin.list_topics(timeout=CONNECT_SECONDS).topics
            return {name: Topic("embedded", len(listed[name].partitions)) if name in listed else None for name in names}
        described: dict[str, Topic | None] = dict.fromkeys(names)
        answers = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=CONNECT_SECONDS)
        for name, answer in answers.items():
            with _ignoring(KafkaError.UNKNOWN_TOPIC_OR_PART):
                described[name] = Topic(str(answer.result().topic_id), len(answer.result().partitions))
        return described

    def _create(self, names: list[str]) -> None:
        cluster = self.cluster
        if self.embedded:  # it creates a topic when a producer first asks about it
            producer = Producer(configuration(cluster))
            for name in names:
                producer.list_topics(name, timeout=CONNECT_SECONDS)
            return
        existing = [self._metadata.topics[name] for name in cluster.state_topics if name in self._metadata.topics]
        state_partitions = len(existing[0].partitions) if existing else cluster.partitions
        new_topics = [
            NewTopic(
                name,
                num_partitions=state_partitions if name in cluster.state_topics else cluster.partitions,
                replication_factor=min(3, len(self._metadata.brokers)),
                config=self._settings_for(name),
            )
            for name in names
        ]
        for name, answer in self._admin.create_topics(new_topics, request_timeout=4 * CONNECT_SECONDS).items():
            with explained(f"cannot create the topic {name}"), _ignoring(KafkaError.TOPIC_ALREADY_EXISTS):
                answer.result()

    def _settings_for(self, name: str) -> dict[str, str]:
        cluster = self.cluster
        if name in (cluster.priors_changelog, cluster.daily_changelog):
            return _CHANGELOG
        if name == cluster.summaries:  # a revision replaces the summary before it
            return {"cleanup.policy": "compact"}
        if name == cluster.dead_letters:
            return {"max.message.bytes": str(_LARGEST_RECORD_BYTES)}  # room for a message refused for its size
        if name == cluster.by_stream:  # a message that waits here must not expire sooner than it would have
            kept_ms = int(self._setting(cluster.events, "retention.ms", str(_WEEK_MS)))
            return {"cleanup.policy": "delete", "retention.ms": str(-1 if kept_ms < 0 else max(kept_ms, _WEEK_MS))}
        return {}

    def _setting(self, topic: str, name: str, default: str) -> str:
        if not self.embedded:
            resource = ConfigResource(ResourceType.TOPIC, topic)
            with contextlib.suppress(KafkaException):  # the topic is new, or its settings are not ours to read
                return str(
                    self._admin.describe_configs([resource], request_timeout=CONNECT_SECONDS)[resource]
                    .result()[name]
                    .value
                )
        return default


def recreated(topic: str) -> PriorflowError:
    return PriorflowError(
        f"the topic {topic} was recreated or cut short while the worker ran; "
        "start the worker again, and it will read the new topic from its beginning"
    )


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        if error.args[0].code() != code:
            raise
