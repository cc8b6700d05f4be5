"""What the parts of a worker share."""

import asyncio
from dataclasses import dataclass, field

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.worker.outputs import Outputs
from priorflow.pipeline.worker.tables import BatchTable
from priorflow.pipeline.worker.transport import BatchConsumer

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
    outputs: Outputs
    priors_table: BatchTable
    daily_table: BatchTable
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def cluster(self) -> Cluster:
        return self.job.topics.cluster

    async def let_requests_move(self) -> None:
        """Before long work: a request to Kafka takes many turns of the loop, and should not wait for each lane's."""
        async with self._turn:
            for _ in range(_TURNS_PER_REQUEST):
                await asyncio.sleep(0)
