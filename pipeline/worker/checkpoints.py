"""Recovering the streams of a worker's partitions, and saving them.

Once the outputs so far are delivered, a checkpoint writes the changed state, then commits, then deletes what it
replaces. A crash at any point repeats some outputs, unchanged, and loses none.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Collection, Iterable

from faust.types import TP

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.streams.stream import TRACKING, Stream
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.driver import Commit, Consumer
from priorflow.pipeline.kafka.records import Records, offset_ranges
from priorflow.pipeline.kafka.topics import Topics, recreated
from priorflow.pipeline.labels.saving import LazyParts
from priorflow.pipeline.worker.lane import Lane
from priorflow.pipeline.worker.stored import LANE_ITSELF, Changes, StoredParts, StoredStreams
from priorflow.pipeline.worker.tables import CheckpointedTable

log = logging.getLogger("priorflow")


class Checkpoints:
    """Lasts for one assignment of partitions."""

    def __init__(
        self,
        consumer: Consumer,
        topics: Topics,
        priors: CheckpointedTable[Stream],
        daily: CheckpointedTable[StoredParts],
    ) -> None:
        self.lanes: dict[int, Lane] = {}
        self._consumer, self._topics, self._priors, self._daily = consumer, topics, priors, daily
        self._reached: dict[TP, Commit] = {}
        self._committed: dict[TP, Commit] = {}
        self._stale: dict[int, Changes] = {}  # what is still to be deleted

    @property
    def behind(self) -> bool:
        return self._reached != self._committed

    def advance(self, records: Records) -> None:
        """The next checkpoint may pass these records."""
        for number, (first, last) in offset_ranges(records.places).items():
            partition = TP(records.topic, number)
            if first < self._reached[partition].offset:
                raise recreated(records.topic)
            self._reached[partition] = self._reached[partition]._replace(offset=last + 1)

    async def recover(self, partitions: Collection[TP], engine: Engine) -> bool:
        """Fill the tables, and start reading. False if the partitions are no longer surely ours."""
        began, cluster = time.monotonic(), self._topics.cluster
        commits = await self._consumer.commits(partitions)
        self._reached = {partition: await self._start_of(partition, commits.get(partition)) for partition in partitions}
        numbers = sorted(number for topic, number in partitions if topic == cluster.by_stream)
        # A head is written after its parts, so the parts are read after the heads and are sure to be there.
        heads = await self._priors.read_changelog(cluster, numbers)
        parts = await self._daily.read_changelog(cluster, numbers)
        resets: Counter[str] = Counter()
        for number in numbers:
            start = self._reached[TP(cluster.by_stream, number)]
            if start.offset and not heads[number]:
                log.warning(
                    "partition %d has been read before but has no saved state; its streams start afresh", number
                )
            lane = self.lanes[number] = Lane(number, StoredStreams(start.epoch + 1, self._daily), engine, self._topics)
            try:
                resets += await asyncio.to_thread(_restore, lane, engine, heads.pop(number), parts.pop(number))
            except PriorflowError:
                if await self._commit():
                    raise
                return False  # we were paused, and a successor has replaced the parts that these heads name
            self._reached[TP(cluster.by_stream, number)] = start._replace(epoch=lane.stored.epoch)
        # Committing an epoch claims it: only the owner can, and the next owner will take a higher one.
        if not await self._commit():
            return False
        await self._consumer.seek_wait({partition: start.offset for partition, start in self._reached.items()})
        for cause, count in resets.items():
            log.warning("%d streams were saved by a different set-up: %s", count, cause)
        seconds = time.monotonic() - began
        log.info("ready: recovered %d streams of partitions %s in %.2f s", len(self._priors), numbers, seconds)
        return True

    async def save(self, engine: Engine) -> None:
        """Only between batches, with no event held for a training."""
        flush = self._priors.app.producer.flush
        await flush()
        for lane in self.lanes.values():
            names, lane.unsaved = list(filter(self._priors.__contains__, lane.unsaved)), set()
            await self._write(lane, ((name, engine.save(name)) for name in names))
            # After its streams, which must never be behind it: a label that it no longer holds is in their state.
            if labels := lane.save_labels():
                await self._write(lane, [(LANE_ITSELF, {TRACKING: labels})])
        await flush()
        # Only the partitions' owner can commit, so success shows that no successor relies on the old records.
        if await self._commit():
            for number in self.lanes:
                stale = self._stale.pop(number)
                self._priors.write_changelog(number, dict.fromkeys(stale.stale_heads))
                self._daily.write_changelog(number, dict.fromkeys(stale.stale_parts))
            await flush()

    async def still_ours(self) -> bool:
        """Ask Kafka, by committing what is committed already."""
        return await self._consumer.commit_now(self._committed)

    async def _write(self, lane: Lane, streams: Iterable[tuple[str, LazyParts]]) -> None:
        stale = self._stale.setdefault(lane.number, Changes())
        changes = Changes(stale_heads=stale.stale_heads, stale_parts=stale.stale_parts)
        for name, parts in streams:
            lane.stored.save(changes, name, parts, lane.seen.of(name))
        if changes.parts:
            self._daily.write_changelog(lane.number, changes.parts)
            await self._daily.app.producer.flush()
        self._priors.write_changelog(lane.number, changes.heads)

    async def _commit(self) -> bool:
        if ours := await self._consumer.commit_now(self._reached):
            self._committed = dict(self._reached)
        return ours

    async def _start_of(self, partition: TP, commit: Commit | None) -> Commit:
        first, end = await self._consumer.bounds(partition)
        topic_id = self._topics.known[partition.topic].id
        offset, committed_id, epoch = commit or Commit(first)
        if committed_id not in ("", topic_id):
            log.warning("%s was recreated; reading partition %d from its beginning", *partition)
            offset = first
        elif offset > end:  # new messages would take offsets that count as seen
            raise PriorflowError(
                f"{partition.topic} partition {partition.partition} ends at {end}, but was read up to {offset}: "
                "Kafka has lost records, so start afresh under a new --prefix"
            )
        elif offset < first:
            log.error("Kafka deleted %d unread records of %s partition %d", first - offset, *partition)
        return Commit(max(offset, first), topic_id, epoch)


def _restore(lane: Lane, engine: Engine, heads: dict[bytes, bytes], parts: dict[bytes, bytes]) -> Counter[str]:
    """Return how many streams were reset, by cause."""
    resets: Counter[str] = Counter()
    for stream, own_parts, seen in lane.stored.recover(heads, parts):
        lane.seen.recover(stream, seen)
        if stream == LANE_ITSELF:
            lane.restore_labels(own_parts[TRACKING])
            continue
        if reset := engine.restore(stream, own_parts):
            resets[reset] += 1
        if lane.join:
            lane.join.directory.include(stream)
        lane.unreported.add(stream)
    return resets
