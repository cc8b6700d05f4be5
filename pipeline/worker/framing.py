"""JSON Lines as Kafka record batches, without a Python object per line.

The layout is "Record Batch" in the message format chapter of Kafka's documentation.
"""

import struct
import time
from collections.abc import Sequence
from itertools import accumulate

import google_crc32c
import numpy as np

from priorflow.pipeline.arrays import Bytes, Ints
from priorflow.pipeline.compiled import compiled, step
from priorflow.pipeline.engine.lines import Lines, copy_bytes

BATCH_BYTES = 900_000

_FRAME_BYTES = 20  # at most, around one record's key and value
_BEFORE_CHECKSUM, _AFTER_CHECKSUM = struct.Struct(">qiibI"), struct.Struct(">hiqqqhii")


class FramedBatch:
    """Stands in for aiokafka's BatchBuilder, whose names these are."""

    def __init__(self) -> None:
        self.pieces: list[Bytes] = []
        self.count = self.size = 0
        self._producer = -1, -1, -1
        self._created = int(time.time() * 1000)

    def record_count(self) -> int:
        return self.count

    def closed(self) -> bool:
        return True

    def _set_producer_state(self, producer_id: int, epoch: int, sequence: int) -> None:
        self._producer = producer_id, epoch, sequence

    def _build(self) -> bytes:
        header = _AFTER_CHECKSUM.pack(0, self.count - 1, self._created, self._created, *self._producer, self.count)
        checksum = google_crc32c.value(header)
        for piece in self.pieces:
            checksum = google_crc32c.extend(checksum, piece)
        length = _BEFORE_CHECKSUM.size - 12 + len(header) + self.size  # of what follows the length itself
        return b"".join(
            [_BEFORE_CHECKSUM.pack(0, length, -1, 2, checksum), header, *(piece.data for piece in self.pieces)]
        )


class KeyedLines:
    """Lines to be sent as records. Line n has the key `keys[key_numbers[n]]`."""

    def __init__(self, lines: Lines, keys: Sequence[str], key_numbers: Ints) -> None:
        encoded = [key.encode() for key in keys]
        self._ends, self._around = lines.ends, _FRAME_BYTES + max(map(len, encoded))
        starts = np.array([0, *accumulate(map(len, encoded))])
        self._arrays = *lines, np.frombuffer(b"".join(encoded), np.uint8), starts, key_numbers

    def add_to(self, batches: list[FramedBatch], first: int, end: int) -> None:
        """Add the lines from `first` to before `end`, and start new batches as the last one fills."""
        full = not batches
        while first < end:
            if full:
                batches.append(FramedBatch())
            batch = batches[-1]
            room, start = BATCH_BYTES - batch.size, self._ends[first - 1] if first else 0
            one, rest = self._ends[first] - start, self._ends[end - 1] - start + self._around * (end - first)
            out = np.empty(min(rest, max(room, one) + self._around), np.uint8)  # a batch takes any first record
            count, size = _frame(*self._arrays, first, end, batch.count, room, out)
            batch.pieces.append(out[:size])
            batch.count, batch.size, first = batch.count + count, batch.size + size, first + count
            full = True  # or nothing is left


@compiled
def _frame(
    lines: Bytes,
    ends: Ints,
    keys: Bytes,
    key_starts: Ints,
    key_numbers: Ints,
    first: int,
    last: int,
    offset: int,
    room: int,
    out: Bytes,
) -> tuple[int, int]:
    size = 0
    for line in range(first, last):
        start, end = ends[line - 1] if line else 0, ends[line] - 1
        key_start, key_end = key_starts[key_numbers[line]], key_starts[key_numbers[line] + 1]
        key_size, value_size, number = key_end - key_start, end - start, offset + line - first
        length = 3 + _varint_size(number) + _varint_size(key_size) + key_size + _varint_size(value_size) + value_size
        if number and size + length > room:
            return line - first, size
        size = _varint(length, out, size)
        out[size] = out[size + 1] = 0  # no attributes, and the batch's own time
        size = copy_bytes(keys, key_start, key_end, out, _varint(key_size, out, _varint(number, out, size + 2)))
        size = copy_bytes(lines, start, end, out, _varint(value_size, out, size))
        size = _varint(0, out, size)  # no headers
    return last - first, size


@step
def _varint(number: int, out: Bytes, size: int) -> int:
    rest = 2 * number
    while rest > 127:
        out[size], rest, size = rest & 127 | 128, rest >> 7, size + 1
    out[size] = rest
    return size + 1


@step
def _varint_size(number: int) -> int:
    return 1 + (number >= 1 << 6) + (number >= 1 << 13) + (number >= 1 << 20)
