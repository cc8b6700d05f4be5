"""Records on their way to one topic."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from priorflow.pipeline.worker.stage import STUCK_SECONDS
from priorflow.pipeline.worker.transport import BatchProducer

_FULL_BATCHES = 4  # that may wait, before those who add must wait too


class Outbox:
    """Sends in rounds, each of the first batch of every partition. What is added meanwhile shares the next round.

    After a failure nothing more is sent, so no partition is left with a gap.
    """

    def __init__(self, producer: BatchProducer, topic: str, partitions: int) -> None:
        self.due = math.inf
        self.on_delivered: Callable[[int, Any, int], None] | None = None  # a partition, a batch and its offset
        self._producer, self._topic, self._partitions = producer, topic, partitions
        self._queues: defaultdict[int, list[Any]] = defaultdict(list)
        self._rounds_begun = self._rounds_done = 0
        self._callbacks: deque[tuple[int, Callable[[], object]]] = deque()
        self._added, self._taken = asyncio.Event(), asyncio.Event()

    def batches(self, partition: int) -> list[Any]:
        """A partition's unsent batches, to add records to before the next `await`."""
        self._added.set()
        return self._queues[partition % self._partitions]

    async def room(self) -> None:
        while sum(len(queue) - 1 for queue in self._queues.values() if queue) >= _FULL_BATCHES:
            self._taken.clear()
            await self._taken.wait()

    def when_delivered(self, callback: Callable[[], object]) -> None:
        """Call back once Kafka has all that was added so far."""
        last_round = self._rounds_begun + max(map(len, self._queues.values()), default=0)
        if last_round > self._rounds_done:
            self._callbacks.append((last_round, callback))
        else:
            callback()

    async def delivered(self) -> None:
        self.when_delivered((done := asyncio.Event()).set)
        await done.wait()

    async def run(self) -> None:
        while True:
            await self._added.wait()
            while firsts := {partition: queue.pop(0) for partition, queue in self._queues.items() if queue}:
                self._rounds_begun, self.due = self._rounds_begun + 1, time.monotonic() + STUCK_SECONDS
                self._taken.set()
                offsets = await self._producer.deliver(self._topic, firsts)
                if self.on_delivered:
                    for (partition, batch), offset in zip(firsts.items(), offsets, strict=True):
                        self.on_delivered(partition, batch, offset)
                self._rounds_done, self.due = self._rounds_begun, math.inf
                while self._callbacks and self._callbacks[0][0] <= self._rounds_done:
                    self._callbacks.popleft()[1]()
            self._added.clear()
