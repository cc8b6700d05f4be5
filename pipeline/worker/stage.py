"""What the router and the lanes have in common: an inbox, a loop that works through it, and saving on the side."""

import abc
import asyncio
import math
import time
from collections.abc import Callable, Coroutine
from typing import Any

from faust.types import TP

from priorflow.pipeline.worker.records import Fetched

STUCK_SECONDS = 60


class Errand:
    """One piece of background work at a time. After a failure there is no more, and whoever asks next is told."""

    def __init__(self, on_idle: Callable[[], None] = lambda: None) -> None:
        self.due = math.inf
        self._on_idle = on_idle
        self._task: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        if self._task and self._task.done():
            self._task.result()
            self._task = None
        return self._task is None

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Only when idle."""
        self._task, self.due = asyncio.create_task(work), time.monotonic() + STUCK_SECONDS
        self._task.add_done_callback(self._done)

    async def wait(self) -> None:
        while not self.idle and self._task:
            await asyncio.wait([self._task])

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _done(self, task: asyncio.Task[None]) -> None:
        self.due = math.inf
        self._on_idle()


class Stage(abc.ABC):
    def __init__(self, on_room: Callable[[], None], saving: Errand) -> None:
        self.inbox: dict[TP, list[Fetched]] = {}
        self.due = time.monotonic() + STUCK_SECONDS  # by when it must next show progress
        self.saving = saving
        self._on_room = on_room
        self._woken = asyncio.Event()
        self._finishing = False

    def offer(self, partition: TP, fetched: list[Fetched]) -> None:
        self.inbox.setdefault(partition, []).extend(fetched)
        self._woken.set()

    def waiting(self, partition: TP) -> int:
        return sum(batch.offset + 1 - batch.first for batch in self.inbox.get(partition, ()))

    def wake(self) -> None:
        self._woken.set()

    def finish(self) -> None:
        """Have `run` end, once what it has taken from the inbox is delivered and saved."""
        self._finishing = True
        self._woken.set()

    async def run(self) -> None:
        while not self._finishing:
            await self._woken.wait()
            self._woken.clear()
            if self.inbox and not self._finishing:
                fetched, self.inbox = self.inbox, {}
                self._on_room()
                await self.work(fetched)
            self.due = time.monotonic() + STUCK_SECONDS
            self.tick()
        await self.save()

    @abc.abstractmethod
    async def work(self, fetched: dict[TP, list[Fetched]]) -> None: ...

    @abc.abstractmethod
    def tick(self) -> None:
        """Start what is due by the clock."""

    @abc.abstractmethod
    async def save(self) -> None:
        """Finish and commit everything."""
