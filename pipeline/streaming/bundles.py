"""Many messages as one record of the by-stream topic, each with where it came from."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import msgspec
import numpy as np
from faust.types import TP

from pipeline.streaming.stored import STATE_VERSION, unknown_state, version_of
from pipeline.streaming.transport import Record

BUNDLE_BYTES = 600_000


class Bundle(msgspec.Struct, gc=False):
    version: int
    topic: str
    topic_id: str  # offsets start again when a topic is recreated
    partitions: list[int]
    offsets: list[int]
    timestamps: list[int]
    keys: list[bytes | None]
    values: list[bytes | None]

    @classmethod
    def of(cls, topic: str, topic_id: str, fetched: Mapping[TP, Sequence[Record]]) -> Self:
        bundle = cls(STATE_VERSION, topic, topic_id, [], [], [], [], [])
        for partition, records in fetched.items():
            bundle.partitions += [partition.partition] * len(records)
            bundle.offsets += [record.offset for record in records]
            bundle.timestamps += [record.timestamp for record in records]
            bundle.keys += [record.key for record in records]
            bundle.values += [record.value for record in records]
        return bundle

    def in_time_order(self) -> Self:
        """Merge the partitions by timestamp, keeping the order within each."""
        partitions, clock = np.array(self.partitions), np.array(self.timestamps)
        for partition in set(self.partitions):
            clock[partitions == partition] = np.maximum.accumulate(clock[partitions == partition])
        return self.take(np.argsort(clock, kind="stable").tolist())

    def take(self, rows: Sequence[int] | slice) -> Self:
        columns = self.partitions, self.offsets, self.timestamps, self.keys, self.values
        if isinstance(rows, slice):
            taken = [column[rows] for column in columns]
        else:
            taken = [[column[row] for row in rows] for column in columns]
        return type(self)(self.version, self.topic, self.topic_id, *taken)  # type: ignore[arg-type]

    @property
    def messages(self) -> list[bytes]:
        return [value or b"" for value in self.values]

    def packed(self) -> Iterator[tuple[Self, bytes]]:
        """Yield it in pieces of a size that Kafka takes. Only a piece of one message can be larger."""
        data = msgspec.msgpack.encode(self)
        if len(data) <= BUNDLE_BYTES or len(self.values) == 1:
            yield self, data
            return
        step = max(len(self.values) // (len(data) * 5 // (BUNDLE_BYTES * 4) + 1), 1)
        for start in range(0, len(self.values), step):
            yield from self.take(slice(start, start + step)).packed()

    @classmethod
    def unpack(cls, data: bytes) -> "Bundle":
        try:
            bundle = _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            bundle = None
        if bundle is None or bundle.version != STATE_VERSION:
            raise unknown_state("a record of the by-stream topic", version_of(data))
        return bundle


_decode = msgspec.msgpack.Decoder(Bundle).decode
