"""What the parts of a worker share, and the outputs that they write."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from pipeline.cluster import Cluster
from pipeline.engine.batch import Rejected
from pipeline.engine.model import Model
from pipeline.engine.report import StreamReport
from pipeline.fields import Fields
from pipeline.monitoring.monitor import Monitor
from pipeline.settings import Settings
from pipeline.streaming.bundles import Bundle
from pipeline.streaming.framing import FramedBatch
from pipeline.streaming.records import batches_of
from pipeline.streaming.tables import BatchTable
from pipeline.streaming.topics import Topics
from pipeline.streaming.transport import BatchConsumer, BatchProducer

log = logging.getLogger("priorflow")

_HEADROOM_BYTES = 10_000
_TURNS_PER_REQUEST = 12


@dataclass(frozen=True)
class Job:
    settings: Settings
    model: Model | None
    fields: Fields
    topics: Topics
    monitor: Monitor


@dataclass(frozen=True)
class Context:
    job: Job
    consumer: BatchConsumer
    producer: BatchProducer
    priors_table: BatchTable
    daily_table: BatchTable
    _reasons_logged: set[str] = field(default_factory=set)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def cluster(self) -> Cluster:
        return self.job.topics.cluster

    async def let_requests_move(self) -> None:
        """Before long work: a request to Kafka takes many turns of the loop, and should not wait for each lane's."""
        async with self._turn:
            for _ in range(_TURNS_PER_REQUEST):
                await asyncio.sleep(0)

    async def send_predictions(self, partition: int, predictions: list[FramedBatch]) -> None:
        await self.producer.deliver(*self._place(self.cluster.predictions, partition), predictions)

    async def send_reports(self, partition: int, reports: Sequence[StreamReport]) -> None:
        keys = [report.stream.encode() for report in reports]
        values = list(map(msgspec.json.encode, reports))
        await self.producer.deliver(*self._place(self.cluster.priors, partition), batches_of(keys, values))

    async def send_dead_letters(self, partition: int, bundle: Bundle, rejected: Sequence[Rejected]) -> None:
        keys, values, headers = [], [], []
        room = self.job.topics.dead_letter_bytes - _HEADROOM_BYTES
        for row, reason, detail in rejected:
            key, value = bundle.keys[row], bundle.values[row]
            about = {"reason": reason, "detail": detail[:1000], "topic": bundle.topic}
            about |= {name: str(bundle.places[name][row]) for name in ("partition", "offset")}
            if len(key or b"") + len(value or b"") > room:  # the whole is still at that partition and offset
                key, value, about["truncated"] = key and key[: room // 2], value and value[: room // 2], "true"
            keys.append(key)
            values.append(value)
            headers.append([(name, text.encode(errors="backslashreplace")) for name, text in about.items()])
        await self.producer.deliver(
            *self._place(self.cluster.dead_letters, partition), batches_of(keys, values, headers)
        )
        for reason, count in Counter(item.reason for item in rejected).items():
            self.job.monitor.dead_letter(reason, count)
            if reason not in self._reasons_logged:  # the detail would quote the message
                self._reasons_logged.add(reason)
                log.warning("a message was refused (%s); see `priorflow tail --show dead-letters`", reason)

    def _place(self, topic: str, partition: int) -> tuple[str, int]:
        return topic, partition % self.job.topics.known[topic].partitions
