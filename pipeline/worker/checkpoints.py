"""Saving and recovering one partition's streams.

Once the outputs so far are delivered, a checkpoint writes the changed state, then commits, then deletes what it
replaces. A crash at any point repeats some outputs, unchanged, and loses none.
"""

import logging
from collections import Counter
from collections.abc import Coroutine
from typing import Any

from faust.types import TP

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.worker.context import Context
from priorflow.pipeline.worker.seen import Seen
from priorflow.pipeline.worker.stored import Changes, StoredStreams
from priorflow.pipeline.worker.transport import Commit

log = logging.getLogger("priorflow")


class Checkpoints:
    def __init__(self, context: Context, partition: TP, start: Commit, engine: Engine, seen: Seen) -> None:
        self.committed = start.offset
        self.unsaved: set[str] = set()
        self._context, self._engine, self._seen = context, engine, seen
        self._partition, self._number, self._topic_id = partition, partition.partition, start.topic_id
        self._stored = StoredStreams(start.epoch + 1)
        self._stale = Changes()

    def recover(self) -> Counter[str]:
        """Take over the streams in the tables. Return how many were reset, by cause."""
        heads, parts = self._context.priors_table.records(self._number), self._context.daily_table.records(self._number)
        resets: Counter[str] = Counter()
        for stream, own_parts, seen in self._stored.recover(heads, parts):
            if reset := self._engine.restore(stream, own_parts):
                resets[reset] += 1
            self._seen.recover(stream, seen)
        if self.committed and not heads:
            log.warning(
                "partition %d has been read before but has no saved state; its streams start afresh", self._number
            )
        return resets

    def commit_at(self, offset: int) -> Commit:
        return Commit(offset, self._topic_id, self._stored.epoch)

    def take(self, offset: int) -> Coroutine[Any, Any, None]:
        """Copy the state now, which must be between batches, and return the work of writing it."""
        changes = Changes(stale_heads=self._stale.stale_heads, stale_parts=self._stale.stale_parts)
        for stream in self.unsaved:
            self._stored.save(changes, stream, self._engine.save(stream), self._seen.of(stream))
        self.unsaved = set()
        return self._write(changes, offset)

    async def _write(self, changes: Changes, offset: int) -> None:
        context = self._context
        await context.outputs.delivered()
        await context.daily_table.write(self._number, changes.parts)
        await context.priors_table.write(self._number, changes.heads)
        self._stale = Changes(stale_heads=changes.stale_heads, stale_parts=changes.stale_parts)
        # Only the partition's owner can commit, so success shows that no successor relies on the old records.
        if await context.consumer.commit_now({self._partition: self.commit_at(offset)}):
            self.committed, self._stale = offset, Changes()
            await context.priors_table.write(self._number, dict.fromkeys(changes.stale_heads))
            await context.daily_table.write(self._number, dict.fromkeys(changes.stale_parts))
