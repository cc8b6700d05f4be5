"""Writing predictions as JSON Lines, a batch at a time.

msgspec writes the layout and all that comes from users. A compiled loop joins those pieces and adds the
probabilities, which would otherwise each become a Python object: that would cost more than tracking the prior does.
"""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Bytes, Floats, Ints
from priorflow.pipeline.compiled import compiled, step
from priorflow.pipeline.engine.lines import Lines, as_lines, copy_bytes, encode_lines, line_starts
from priorflow.pipeline.engine.scoring import Scored
from priorflow.pipeline.messages.wire import Message, Prediction
from priorflow.pipeline.priors.trackers import Tracked

_DIGITS = 11  # significant
_LONGEST_SHARE = _DIGITS + 8
_ZERO, _POINT, _MINUS, _E = b"0.-e"
_FOUR_DIGITS = (np.arange(10**4)[:, None] // [1000, 100, 10, 1] % 10 + _ZERO).astype(np.uint8)
_GAP = msgspec.Raw(b"\n")


def encode_predictions(
    events: Scored,
    streams: Sequence[str],
    models: Sequence[str],
    owners: Ints,
    tracked: Tracked,
    unadjusted: Ints,
    classes: tuple[str, ...],
) -> Lines:
    """Event n belongs to `streams[owners[n]]`, whose model is `models[owners[n]]`."""
    layout, longest_row = _layout(classes)
    names, times = encode_lines([*streams, *models]), encode_lines(events.times.tolist())  # NaN becomes null
    pieces = np.frombuffer(bytearray().join([layout, events.ids.data, times, names]), np.uint8)
    out = np.empty(len(pieces) + len(owners) * (longest_row + 2 * _longest_line(names)), np.uint8)
    ends = _join(pieces, line_starts(pieces), len(streams), owners, *tracked, unadjusted, out)
    return Lines(out[: ends.max(initial=0)], ends)


def encode_no_predictions(events: Sequence[Message], reason: str) -> Lines:
    text = as_lines(
        [Prediction(event.id, event.stream, event.time, None, {}, {}, None, None, reason) for event in events]
    )
    return Lines(text, line_starts(text)[1:])


def _longest_line(text: bytes) -> int:
    return max(map(len, text.split(b"\n")))


@functools.lru_cache(maxsize=256)
def _layout(classes: tuple[str, ...]) -> tuple[bytes, int]:
    """A line for each stretch between a prediction's values, then one for each class; and a bound on a row's size."""
    shares = dict.fromkeys(classes, _GAP)
    blank = encode_lines([Prediction(_GAP, _GAP, _GAP, _GAP, shares, shares, _GAP, _GAP)])  # type: ignore[arg-type]
    names = encode_lines(classes)
    return blank + names, len(blank) + 2 * _longest_line(names) + 2 * len(classes) * _LONGEST_SHARE


@compiled
def _join(
    pieces: Bytes,
    starts: Ints,
    streams: int,
    owners: Ints,
    probabilities: Floats,
    priors: Floats,
    chosen: Ints,
    unadjusted: Ints,
    out: Bytes,
) -> Ints:
    """`pieces` has a line for each stretch of the layout, each class, each id, each time, each stream and its model."""
    events, classes = probabilities.shape
    gaps = 2 * classes + 6
    names = gaps + 1
    ids = names + classes
    ends, size = np.empty(events, np.int64), 0
    for event in range(events):
        stream = ids + 2 * events + owners[event]
        before = ids + event, stream, ids + events + event, names + chosen[event]  # the shares
        after = names + unadjusted[event], stream + streams
        for gap in range(gaps):
            size = copy_bytes(pieces, starts[gap], starts[gap + 1] - 1, out, size)
            column = gap - len(before)
            if 0 <= column < 2 * classes:
                share = probabilities[event, column] if column < classes else priors[event, column - classes]
                size = _write_share(share, out, size)
            else:
                line = before[gap] if column < 0 else after[column - 2 * classes]
                size = copy_bytes(pieces, starts[line], starts[line + 1] - 1, out, size)
        ends[event] = size = copy_bytes(pieces, starts[gaps], starts[gaps + 1], out, size)
    return ends


@step
def _write_share(share: float, out: Bytes, size: int) -> int:
    """Write a number between 0 and 1 as 0.0123 or, when small, as 1.23e-07."""
    zeros = exponent = 0
    if not share > 1e-98:
        share = 0.0
    while 0 < share < 0.1 - 0.5 / 10 ** (_DIGITS + 1):
        share, zeros = share * 10, zeros + 1
    digits = min(int(min(share, 1.0) * 10**_DIGITS + 0.5), 10**_DIGITS - (zeros > 0))  # no carry into the zeros
    if zeros > 3:
        digits, zeros, exponent = digits * 10, 0, zeros + 1
    end = size + 2 + zeros + _DIGITS
    _write_four(0, out, size + 1)
    _write_four(digits // 10**8, out, end - 12)
    _write_four(digits // 10**4 % 10**4, out, end - 8)
    _write_four(digits % 10**4, out, end - 4)
    out[size], out[size + 1] = out[end - 12], _POINT  # the first of the twelve is the whole part
    while end > size + 3 and out[end - 1] == _ZERO:
        end -= 1
    if not exponent:
        return end
    out[end], out[end + 1], out[end + 2], out[end + 3] = _E, _MINUS, _ZERO + exponent // 10, _ZERO + exponent % 10
    return end + 4


@step
def _write_four(number: int, out: Bytes, size: int) -> None:
    for place in range(4):
        out[np.uint64(size + place)] = _FOUR_DIGITS[np.uint64(number), place]
