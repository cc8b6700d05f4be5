"""Runs the small bundles of several lanes as one batch: for a few events, a batch costs the same as for one."""

import asyncio
from bisect import bisect
from collections.abc import Awaitable, Collection
from itertools import accumulate
from typing import NamedTuple

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.outputs import Outputs

MOST_POOLED_MESSAGES = 200  # from one lane


class _Entry(NamedTuple):
    engine: Engine
    partition: int
    bundle: Bundle


class Pool:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._entries: list[_Entry] = []
        self._run: asyncio.Task[Collection[str] | None]

    def track(self, engine: Engine, partition: int, bundle: Bundle) -> Awaitable[Collection[str] | None]:
        """Answer the bundle with the others of this turn of the loop, and return the streams of them all.

        If any needs more than tracking, do nothing and return None.
        """
        if not self._entries:
            self._run = asyncio.create_task(self._track_all())
        self._entries.append(_Entry(engine, partition, bundle))
        return self._run

    async def _track_all(self) -> Collection[str] | None:
        entries, self._entries = self._entries, []
        engines, bundles = [entry.engine for entry in entries], [entry.bundle for entry in entries]
        joined, ends = Bundle.joined(bundles), list(accumulate(len(bundle.values) for bundle in bundles))
        batch = engines[0].decode(joined.messages, arrivals := joined.arrivals)
        shares = []
        for name, rows in batch.rows_of.items():
            owner = bisect(ends, rows[0])
            stream = engines[owner].streams.get(name)
            if not (stream and stream.only_tracks and rows[-1] < ends[owner]):
                return None
            shares.append((stream, rows))
        outcome = engines[0].track(batch, shares)
        self._outputs.add_outcome(outcome, [(entry.partition, entry.bundle) for entry in entries], arrivals)
        return batch.rows_of
