"""What the router and the lanes have in common: an inbox, and a loop that works through it."""

import abc
import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from faust.types import TP

from pipeline.streaming.records import Fetched

STUCK_SECONDS = 60


class Errand:
    """Background work, done in order. After a failure nothing more is done, and whoever asks next is told."""

    def __init__(self) -> None:
        self._tasks: deque[asyncio.Task[None]] = deque()

    @property
    def idle(self) -> bool:
        while self._tasks and self._tasks[0].done():
            self._tasks[0].result()
            self._tasks.popleft()
        return not self._tasks

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        async def after(earlier: asyncio.Task[None]) -> None:
            with contextlib.closing(work):
                await earlier
                await work

        self._tasks.append(asyncio.create_task(work if self.idle else after(self._tasks[-1])))

    async def room(self, most: int) -> None:
        """Wait until fewer than so many pieces of work are left."""
        while not self.idle and len(self._tasks) >= most:
            await asyncio.shield(self._tasks[0])

    def wait(self) -> Awaitable[None]:
        """For the work that has been started, and not for any that starts later."""
        return asyncio.shield(self._tasks[-1]) if self._tasks else asyncio.create_task(asyncio.sleep(0))

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()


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
