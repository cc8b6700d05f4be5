"""Many messages as one record of the by-stream topic, each with where it came from."""

from collections.abc import Iterator, Sequence
from typing import Any, Self, cast

import msgspec
import numpy as np
from faust.types import TP

from pipeline.streaming.stored import STATE_VERSION, unknown_state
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
    def of(cls, source: TP, topic_id: str, records: Sequence[Record]) -> Self:
        return cls(
            STATE_VERSION,
            source.topic,
            topic_id,
            [source.partition] * len(records),
            [record.offset for record in records],
            [record.timestamp for record in records],
            [record.key for record in records],
            [record.value for record in records],
        )

    def extend(self, other: "Bundle") -> None:
        for column, more in zip(self._columns, other._columns, strict=True):
            column.extend(more)

    def in_time_order(self) -> Self:
        """Merge the partitions by timestamp, keeping the order within each."""
        partitions, clock = np.array(self.partitions), np.array(self.timestamps)
        for partition in set(self.partitions):
            clock[partitions == partition] = np.maximum.accumulate(clock[partitions == partition])
        return self.take(np.argsort(clock, kind="stable").tolist())

    def take(self, rows: Sequence[int]) -> Self:
        if isinstance(rows, range):
            taken = [column[rows.start : rows.stop] for column in self._columns]
        else:
            taken = [[column[row] for row in rows] for column in self._columns]
        return type(self)(self.version, self.topic, self.topic_id, *taken)

    @property
    def messages(self) -> list[bytes]:
        return cast(list[bytes], self.values) if all(self.values) else [value or b"" for value in self.values]

    @property
    def _columns(self) -> list[list[Any]]:
        return [self.partitions, self.offsets, self.timestamps, self.keys, self.values]

    def packed(self) -> Iterator[tuple[Self, bytes]]:
        """Yield it in pieces of a size that Kafka takes. Only a piece of one message can be larger."""
        data = msgspec.msgpack.encode(self)
        if len(data) <= BUNDLE_BYTES or len(self.values) == 1:
            yield self, data
            return
        step = max(len(self.values) // (len(data) * 5 // (BUNDLE_BYTES * 4) + 1), 1)
        for start in range(0, len(self.values), step):
            yield from self.take(range(start, start + step)).packed()

    @classmethod
    def unpack(cls, data: bytes) -> "Bundle":
        try:
            bundle = _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError):
            bundle = None
        if bundle is None or bundle.version != STATE_VERSION:
            raise unknown_state("a record of the by-stream topic", data)
        return bundle


_decode = msgspec.msgpack.Decoder(Bundle).decode
