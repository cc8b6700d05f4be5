"""A stream's labelled examples, day by day, in bounded memory."""

import zlib
from typing import NamedTuple

import msgspec

from priorflow.pipeline.learning.encoders.tokens import LONGEST_TEXT
from priorflow.pipeline.messages.wire import Input

BYTES_PER_EXAMPLE = 2_000  # the room for examples, in bytes, is this times their greatest number
_SMALLEST_SAMPLE = 16


class Sample(NamedTuple):
    """One day's examples, as methods see them."""

    inputs: list[Input]
    labels: list[str]


class DaySummary(msgspec.Struct, array_like=True):
    number: int  # days since 1970
    seen: int = 0  # labels that have arrived
    kept: int = 0
    size: int = 0  # bytes of the kept examples, uncompressed
    halvings: int = 0  # an example is kept with probability 2^-halvings


class _Example(msgspec.Struct, array_like=True):
    draw: int  # 32 random bits, which decide whether it outlasts a halving
    label: str
    input: Input


class Day:
    """Holds a uniform sample of one day's examples. They stay compressed except while the day is being added to."""

    def __init__(self, summary: DaySummary, packed: bytes | None = None) -> None:
        self.summary = summary
        self._packed = packed
        self._open: list[bytes] | None = None if packed else []

    def add(self, input: Input, label: str, most: int) -> None:
        summary = self.summary
        summary.seen += 1
        draw = _scramble(summary.seen)
        if draw >> (32 - summary.halvings):
            return
        if self._open is None:
            self._open = [msgspec.msgpack.encode(example) for example in self._examples()]
        example = _Example(draw, label, input[:LONGEST_TEXT] if isinstance(input, str) else input)
        self._open.append(msgspec.msgpack.encode(example))
        self._packed = None
        summary.kept, summary.size = summary.kept + 1, summary.size + len(self._open[-1])
        while summary.kept > most or (summary.size > most * BYTES_PER_EXAMPLE and summary.kept > _SMALLEST_SAMPLE):
            summary.halvings += 1
            self._open = [msgspec.msgpack.encode(e) for e in self._examples() if not e.draw >> (32 - summary.halvings)]
            summary.kept, summary.size = len(self._open), sum(map(len, self._open))

    def remove(self, input: Input, label: str) -> bool:
        """Return whether it held such an example."""
        examples, cut = self._examples(), input[:LONGEST_TEXT] if isinstance(input, str) else input
        found = [example for example in examples if (example.label, example.input) == (label, cut)]
        if found:
            examples.remove(found[0])
            self._open, self._packed = list(map(msgspec.msgpack.encode, examples)), None
            self.summary.kept, self.summary.size = len(self._open), sum(map(len, self._open))
        return bool(found)

    def sample(self) -> Sample:
        examples = self._examples()
        return Sample([example.input for example in examples], [example.label for example in examples])

    def to_bytes(self) -> bytes:
        if self._packed is None:
            self._packed = zlib.compress(self._plain(), 1)
        self._open = None
        return self._packed

    def _plain(self) -> bytes:
        if self._open is None:
            return zlib.decompress(self._packed or b"")
        return msgspec.msgpack.encode([msgspec.Raw(example) for example in self._open])

    def _examples(self) -> list[_Example]:
        return msgspec.msgpack.decode(self._plain(), type=list[_Example])


def _scramble(count: int) -> int:
    """A well-mixed 32-bit function of a count, so that no rhythm in the labels can bias the sample."""
    for _ in range(2):
        count = (count ^ count >> 16) * 0x45D9F3B & 0xFFFFFFFF
    return count ^ count >> 16
