"""What the router and the lanes have in common: an inbox, and a loop that works through it."""

import abc
import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from faust.types import TP

from pipeline.streaming.records import Fetched

STUCK_SECONDS = 60


class Errand:
    """One piece of background work at a time. Its failure is raised to whoever next asks after it."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    @property
    def idle(self) -> bool:
        if self._task and self._task.done():
            self._task.result()
        return self._task is None or self._task.done()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.create_task(work)

    def wait(self) -> Awaitable[None]:
        """For the work that is under way now, and not for any that starts later."""
        return asyncio.shield(self._task) if self._task else asyncio.create_task(asyncio.sleep(0))

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()


class Stage(abc.ABC):
    def __init__(self, on_room: Callable[[], None]) -> None:
        self.inbox: dict[TP, list[Fetched]] = {}
        self.due = time.monotonic() + STUCK_SECONDS  # by when it must next show progress
        self.sending, self.saving = Errand(), Errand()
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
        try:
            await self._work_until_finished()
            await self.save()
        finally:
            self.sending.cancel()
            self.saving.cancel()

    async def _work_until_finished(self) -> None:
        while not self._finishing:
            await self._woken.wait()
            self._woken.clear()
            if self.inbox and not self._finishing:
                fetched, self.inbox = self.inbox, {}
                self._on_room()
                await self.work(fetched)
                self.due = time.monotonic() + STUCK_SECONDS
            elif self.sending.idle and self.saving.idle:
                self.due = time.monotonic() + STUCK_SECONDS
            await self.tick()

    @abc.abstractmethod
    async def work(self, fetched: dict[TP, list[Fetched]]) -> None: ...

    @abc.abstractmethod
    async def tick(self) -> None:
        """Do what is due by the clock."""

    @abc.abstractmethod
    async def save(self) -> None:
        """Finish and commit everything."""
