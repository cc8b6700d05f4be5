"""Brings each stream's messages together in one partition of the by-stream topic, however they were keyed.

That topic fixes their order once and for all, which is why a prediction made again after a crash is the same.
"""

import asyncio
import functools
import time
from collections.abc import Callable

from aiokafka.partitioner import murmur2
from faust.types import TP

from pipeline.engine.batch import Rejected, rows_by
from pipeline.limits import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH, MAX_STREAMS
from pipeline.messages import stream_reader, too_large
from pipeline.streaming.bundles import Bundle
from pipeline.streaming.context import Context
from pipeline.streaming.stage import Stage
from pipeline.streaming.topics import recreated
from pipeline.streaming.transport import Commit, Record

_COMMIT_SECONDS = 1
_LARGEST_RECORD_BYTES = MAX_MESSAGE_BYTES + 40_000


@functools.lru_cache(maxsize=MAX_STREAMS)
def home_of(stream: str, partitions: int) -> int:
    """Where Java's clients would put a record with this key."""
    return int(murmur2(stream.encode()) & 0x7FFFFFFF) % partitions


class Router(Stage):
    def __init__(self, context: Context, starts: dict[TP, int], on_room: Callable[[], None]) -> None:
        super().__init__(on_room)
        self._context = context
        self._topic_id = context.job.topics.known[context.cluster.events].id
        self._homes = context.job.topics.known[context.cluster.by_stream].partitions
        self._streams_of = stream_reader(context.job.fields)
        self._routed_up_to = dict(starts)
        self._uncommitted: set[TP] = set()
        self._commit_at = 0.0

    async def work(self, fetched: dict[TP, list[Record]]) -> None:
        if any(records[0].offset < self._routed_up_to[partition] for partition, records in fetched.items()):
            raise recreated(self._context.cluster.events)
        bundles = self._by_home(fetched)
        await asyncio.gather(*(self._forward(home, bundle) for home, bundle in bundles.items()))
        self._routed_up_to |= {partition: records[-1].offset + 1 for partition, records in fetched.items()}
        self._uncommitted.update(fetched)

    async def tick(self) -> None:
        if self._uncommitted and time.monotonic() > self._commit_at and self.saving.idle:
            self._commit_at = time.monotonic() + _COMMIT_SECONDS
            self.saving.start(self._commit())

    async def save(self) -> None:
        await self.saving.wait()
        await self._commit()

    def _by_home(self, fetched: dict[TP, list[Record]]) -> dict[int, Bundle]:
        bundles: dict[int, Bundle] = {}
        met: set[str] = set()
        spread = False  # whether some stream comes from several partitions
        for source, records in fetched.items():
            bundle = Bundle.of(source, self._topic_id, records)
            streams = self._streams_of(bundle.messages)
            homes = {stream: home_of(stream[:MAX_NAME_LENGTH], self._homes) for stream in set(streams)}
            spread = spread or not met.isdisjoint(homes)
            met.update(homes)
            if len(set(homes.values())) == 1:
                pieces = {homes[streams[0]]: bundle}
            else:
                rows = rows_by([homes[stream] for stream in streams])
                pieces = {home: bundle.take(rows[home]) for home in rows}
            for home, piece in pieces.items():
                if bundles.setdefault(home, piece) is not piece:
                    bundles[home].extend(piece)
        return {home: bundle.in_time_order() for home, bundle in bundles.items()} if spread else bundles

    async def _forward(self, home: int, bundle: Bundle) -> None:
        records = []
        for piece, data in bundle.packed():
            if len(data) <= _LARGEST_RECORD_BYTES:
                records.append(data)
            else:
                refusal = too_large(len(piece.keys[0] or b"") + len(piece.messages[0]))
                await self._context.send_dead_letters(home, piece, [Rejected(0, refusal.reason, str(refusal))])
        await self._context.producer.deliver(self._context.cluster.by_stream, home, [None] * len(records), records)

    async def _commit(self) -> None:
        commits = {partition: Commit(self._routed_up_to[partition], self._topic_id) for partition in self._uncommitted}
        self._uncommitted = set()
        if commits and not await self._context.consumer.commit_now(commits):
            self._uncommitted.update(commits)
