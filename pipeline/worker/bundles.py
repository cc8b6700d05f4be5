"""Many messages as one record of the by-stream topic, each with where it came from."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self, cast

import cramjam
import msgspec
import numpy as np
from faust.types import TP
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.pipeline.worker.records import Record
from priorflow.pipeline.worker.stored import STATE_VERSION, unknown_state

_PLACE = np.dtype([("partition", "<i4"), ("offset", "<i8"), ("timestamp", "<i8")])
_BUNDLE_BYTES = 500_000
_LARGEST_BYTES = MAX_MESSAGE_BYTES + 20_000


class _Packed(msgspec.Struct, gc=False):
    version: int
    topic: str
    topic_id: str
    places: bytes
    keys: msgspec.Raw
    values: bytes  # msgpack, compressed by lz4


@dataclass
class Bundle:
    topic: str
    topic_id: str  # offsets start again when a topic is recreated
    places: NDArray[np.void]
    values: list[bytes | None]
    _keys: list[msgspec.Raw]  # lists in msgpack: only a dead letter needs its key

    @classmethod
    def of(cls, source: TP, topic_id: str, records: Sequence[Record]) -> Self:
        places = np.empty(len(records), _PLACE)
        places["partition"] = source.partition
        first, last = records[0].offset, records[-1].offset
        gapless = last - first + 1 == len(records)
        places["offset"] = np.arange(first, last + 1) if gapless else [record.offset for record in records]
        places["timestamp"] = np.fromiter([record.timestamp for record in records], np.int64, len(records))
        keys = msgspec.Raw(_encode([record.key for record in records]))
        return cls(source.topic, topic_id, places, [record.value for record in records], [keys])

    @classmethod
    def joined(cls, bundles: Sequence[Self]) -> Self:
        if len(bundles) == 1:
            return bundles[0]
        places = np.frombuffer(b"".join(bundle.places.tobytes() for bundle in bundles), _PLACE)
        values = list(chain.from_iterable(bundle.values for bundle in bundles))
        return cls(
            bundles[0].topic, bundles[0].topic_id, places, values, [raw for bundle in bundles for raw in bundle._keys]
        )

    @cached_property
    def keys(self) -> list[bytes | None]:
        return list(chain.from_iterable(map(_decode_list, self._keys)))

    @property
    def messages(self) -> list[bytes]:
        return cast(list[bytes], self.values) if all(self.values) else [value or b"" for value in self.values]

    @property
    def arrivals(self) -> Floats:
        """The records' timestamps, in seconds."""
        seconds: Floats = self.places["timestamp"] / 1000
        return seconds

    def take(self, rows: Sequence[int]) -> Self:
        keys, values = self.keys, self.values
        taken_keys = msgspec.Raw(_encode([keys[row] for row in rows]))
        places = self.places.take(np.fromiter(rows, np.int64, len(rows)))
        return type(self)(self.topic, self.topic_id, places, [values[row] for row in rows], [taken_keys])

    def in_time_order(self) -> Self:
        """Merge the partitions by timestamp, keeping the order within each."""
        partitions, clock = self.places["partition"], self.places["timestamp"].copy()
        for partition in np.unique(partitions):
            clock[partitions == partition] = np.maximum.accumulate(clock[partitions == partition])
        return self.take(np.argsort(clock, kind="stable").tolist())

    def packed(self) -> Iterator[bytes | Bundle]:
        """Yield it as records of a size that Kafka takes. A message too large for one is yielded as a bundle."""
        count, values = len(self.values), _encode(self.values)
        keys = self._keys[0] if len(self._keys) == 1 else msgspec.Raw(_encode(self.keys))
        size = len(values) + len(keys) + self.places.nbytes
        if size <= (_BUNDLE_BYTES if count > 1 else _LARGEST_BYTES):
            compressed = bytes(cramjam.lz4.compress_block(values))
            yield _encode(_Packed(STATE_VERSION, self.topic, self.topic_id, self.places.tobytes(), keys, compressed))
        elif count == 1:
            yield self
        else:
            step = max(count // (size * 5 // (_BUNDLE_BYTES * 4) + 1), 1)
            for start in range(0, count, step):
                yield from self.take(range(start, min(start + step, count))).packed()

    @classmethod
    def unpack(cls, record: bytes) -> Self:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, cramjam.DecompressionError):
            if (packed := _open(record)).version == STATE_VERSION:
                values = _decode_list(cramjam.lz4.decompress_block(packed.values))
                return cls(packed.topic, packed.topic_id, np.frombuffer(packed.places, _PLACE), values, [packed.keys])
        raise unknown_state("a record of the by-stream topic", record)


_encode = msgspec.msgpack.Encoder().encode
_open = msgspec.msgpack.Decoder(_Packed).decode
_decode_list = msgspec.msgpack.Decoder(list[bytes | None]).decode
