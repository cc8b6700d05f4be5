"""Brings each stream's messages together in one partition of the by-stream topic, however they were keyed.

That topic fixes their order once and for all, which is why a prediction made again after a crash is the same.
"""

import functools
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice

import numpy as np
from aiokafka.partitioner import murmur2
from faust.types import TP

from priorflow.pipeline.engine.batch import Rejected
from priorflow.pipeline.kafka.topics import recreated
from priorflow.pipeline.limits import MAX_NAME_LENGTH, MAX_STREAMS
from priorflow.pipeline.messages.wire import stream_reader, too_large
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.context import Context
from priorflow.pipeline.worker.records import Fetched
from priorflow.pipeline.worker.stage import Errand, Stage
from priorflow.pipeline.worker.transport import Commit

_COMMIT_SECONDS = 1
_SLICE_MESSAGES = 2_000  # at a time, so that they stay in the processor's cache

Packed = list[bytes | Bundle]


@functools.lru_cache(maxsize=MAX_STREAMS)
def home_of(stream: str, partitions: int) -> int:
    """Where Java's clients would put a record with this key."""
    return int(murmur2(stream.encode()) & 0x7FFFFFFF) % partitions


class Router(Stage):
    def __init__(self, context: Context, starts: dict[TP, int], on_room: Callable[[], None]) -> None:
        super().__init__(on_room, Errand())
        self._context = context
        self._topic_id = context.job.topics.known[context.cluster.events].id
        self._homes = context.job.topics.known[context.cluster.by_stream].partitions
        self._streams_of = stream_reader(context.job.fields)
        self._routed_up_to = dict(starts)
        self._uncommitted: set[TP] = set()
        self._commit_at = 0.0

    async def work(self, fetched: dict[TP, list[Fetched]]) -> None:
        if any(batches[0].first < self._routed_up_to[partition] for partition, batches in fetched.items()):
            raise recreated(self._context.cluster.events)
        await self._context.outputs.room_for_bundles()
        for home, pieces in self._by_home(fetched).items():
            self._forward(home, pieces)
        self._routed_up_to |= {partition: batches[-1].offset + 1 for partition, batches in fetched.items()}
        self._uncommitted.update(fetched)

    def tick(self) -> None:
        if self.saving.idle and self._uncommitted and time.monotonic() > self._commit_at:
            self._commit_at = time.monotonic() + _COMMIT_SECONDS
            self.saving.start(self._commit())

    async def save(self) -> None:
        await self.saving.wait()
        await self._commit()

    def _by_home(self, fetched: dict[TP, list[Fetched]]) -> dict[int, Packed]:
        packed: defaultdict[int, Packed] = defaultdict(list)
        earlier: set[str] = set()
        spread = False  # whether some stream comes from several partitions
        for source, batches in fetched.items():
            records, own = chain.from_iterable(batches), set[str]()
            while some := list(islice(records, _SLICE_MESSAGES)):
                bundle = Bundle.of(source, self._topic_id, some)
                streams = self._streams_of(bundle.messages)
                homes = {stream: home_of(stream[:MAX_NAME_LENGTH], self._homes) for stream in set(streams)}
                own.update(homes)
                if len(distinct := set(homes.values())) == 1:
                    packed[homes[streams[0]]] += bundle.packed()
                    continue
                own_homes = np.fromiter([homes[stream] for stream in streams], np.int64, len(streams))
                for home in distinct:
                    packed[home] += bundle.take(np.flatnonzero(own_homes == home).tolist()).packed()
            spread = spread or not earlier.isdisjoint(own)
            earlier |= own
        return {home: _in_time_order(pieces) for home, pieces in packed.items()} if spread else packed

    def _forward(self, home: int, pieces: Packed) -> None:
        for piece in pieces:
            if isinstance(piece, bytes):
                self._context.outputs.add_bundle(home, piece)
            else:
                refusal = too_large(len(piece.keys[0] or b"") + len(piece.messages[0]))
                self._context.outputs.add_dead_letters(home, piece, [Rejected(0, refusal.reason, str(refusal))])

    async def _commit(self) -> None:
        commits = {partition: Commit(self._routed_up_to[partition], self._topic_id) for partition in self._uncommitted}
        self._uncommitted = set()
        await self._context.outputs.delivered()
        if commits and not await self._context.consumer.commit_now(commits):
            self._uncommitted.update(commits)


def _in_time_order(pieces: Packed) -> Packed:
    bundles = [Bundle.unpack(piece) if isinstance(piece, bytes) else piece for piece in pieces]
    return list(Bundle.joined(bundles).in_time_order().packed())
