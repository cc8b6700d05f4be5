"""Daily trainings, one at a time on a thread, while the other streams go on."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.streams.daily_stream import DailyStream
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.monitoring.monitor import Monitor
from priorflow.pipeline.worker.batches import Batch

_MOST_HELD_EVENTS, _MOST_HELD_BYTES = 20_000, 20_000_000

_thread = ThreadPoolExecutor(1, "training")


class Trainer:
    def __init__(self, engine: Engine, monitor: Monitor) -> None:
        self._engine, self._monitor = engine, monitor
        self._held: list[Batch] = []
        self._training: asyncio.Future[float] | None = None
        self._started = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._engine.to_train)

    @property
    def full(self) -> bool:
        size = sum(bundle.unpacked_bytes for batch in self._held for bundle in batch.bundles)
        return size > _MOST_HELD_BYTES or sum(len(batch.events) for batch in self._held) > _MOST_HELD_EVENTS

    @property
    def seconds_at_work(self) -> float:
        return time.monotonic() - self._started if self._training else 0.0

    def hold(self, batch: Batch, waiting: Events | None) -> None:
        """Keep the events that wait for their streams' trainings."""
        if waiting:
            self._held.append(Batch(batch.bundles, waiting))

    async def released(self, patience: float) -> list[Batch]:
        """Start the next training. If it ends within so many seconds, return all held batches for another try."""
        if not self.busy:
            return []
        stream = self._engine.to_train[0]
        if not self._training:
            self._started = time.monotonic()
            self._training = asyncio.get_running_loop().run_in_executor(_thread, _timed_training, stream)
        await asyncio.wait([self._training], timeout=patience)
        if not self._training.done():
            return []
        self._monitor.trained(self._training.result())
        self._engine.to_train.popleft().end_training()
        held, self._held, self._training = self._held, [], None
        return held


def _timed_training(stream: DailyStream) -> float:
    started = time.monotonic()
    stream.train()
    return time.monotonic() - started
