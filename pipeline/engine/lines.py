"""Many lines of JSON in one array, without a Python object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Bytes, Ints
from priorflow.pipeline.compiled import compiled, step

_NEWLINE = ord("\n")  # JSON escapes any other

encode_lines = msgspec.json.Encoder().encode_lines


class Lines(NamedTuple):
    text: Bytes
    ends: Ints  # of each line, after its newline


def as_lines(values: Sequence[object]) -> Bytes:
    return np.frombuffer(bytearray(encode_lines(values)), np.uint8)


@compiled
def line_starts(text: Bytes) -> Ints:
    """Where each line starts, and then where the last one ends."""
    starts, line = np.zeros((text == _NEWLINE).sum() + 1, np.int64), 0
    for at in range(len(text)):
        if text[at] == _NEWLINE:
            line += 1
            starts[line] = at + 1
    return starts


@compiled
def take_lines(text: Bytes, lines: Ints) -> Bytes:
    """No line may be taken twice."""
    starts, out, size = line_starts(text), np.empty_like(text), 0
    for line in lines:
        size = copy_bytes(text, starts[line], starts[line + 1], out, size)
    return out[:size]


@step
def copy_bytes(source: Bytes, start: int, end: int, out: Bytes, size: int) -> int:
    for offset in range(np.uint64(end - start)):  # unsigned, or each index is checked for being negative
        out[np.uint64(size) + offset] = source[np.uint64(start) + offset]
    return size + end - start
