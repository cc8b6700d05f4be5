"""Cut text in any script into terms, each known only by a 32-bit hash.

Saved models hold these hashes, so neither the hash nor the cutting may change.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.compiled import compiled

LONGEST_TEXT = 20_000  # characters; the rest is not read
TEXTS_AT_ONCE = 256  # keeps the working arrays small

Hashes = NDArray[np.uint32]

_GAP, _LETTER, _DIGIT, _UNSPACED, _SYMBOL = range(5)
_KINDS = {"L": _LETTER, "M": _LETTER, "N": _DIGIT, "S": _SYMBOL}
# Thai and Lao, Myanmar, Khmer, kana and Han, Hangul, more Han. The last character stands for all above it.
_UNSPACED_SCRIPTS = ((0xE00, 0xF00), (0x1000, 0x10A0), (0x1780, 0x1800), (0x3040, 0xA000), (0xAC00, 0xD7B0))
_LAST = 0x20000
_FNV_START, _FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)
_GOLDEN = np.uint32(2654435769)


class Terms(NamedTuple):
    """The distinct terms of each text, in order of first use: those of text i are starts[i] to starts[i + 1]."""

    starts: Ints
    hashes: Hashes
    counts: NDArray[np.uint32]
    positions: NDArray[np.uint32]  # how many words came before the first use


def find_terms(texts: Sequence[str], rich: bool) -> Terms:
    """Find the case-folded words, and if `rich` also numbers and symbols.

    In scripts written without spaces, each character and each pair of characters is a term.

    >>> find_terms(["Oil, oil 2 up", "原油高"], rich=False).counts.tolist()
    [2, 1, 1, 1, 1, 1, 1]
    """
    if len(texts) > TEXTS_AT_ONCE:
        starts, *columns = zip(*(find_terms(part, rich) for part in _in_parts(texts)), strict=True)
        return Terms(np.r_[0, np.concatenate(list(map(np.diff, starts))).cumsum()], *map(np.concatenate, columns))
    folded = [text[:LONGEST_TEXT].lower() if text.isascii() else _fold(text) for text in texts]
    joined = "".join(folded)
    characters = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), np.uint32)
    lengths = np.array([len(text) for text in folded], np.int64)
    return Terms(*_scan(characters, lengths, _kinds(128 if joined.isascii() else _LAST), rich))


def _in_parts(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[start : start + TEXTS_AT_ONCE] for start in range(0, len(texts), TEXTS_AT_ONCE))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text[:LONGEST_TEXT]).casefold()[:LONGEST_TEXT]


@cache
def _kinds(size: int) -> NDArray[np.uint8]:
    kinds = np.array([_KINDS.get(unicodedata.category(chr(code))[0], _GAP) for code in range(size)] + [_UNSPACED])
    for first, end in _UNSPACED_SCRIPTS:
        script = kinds[first:end]
        script[script == _LETTER] = _UNSPACED
    return kinds.astype(np.uint8)


@compiled
def _scan(
    characters: NDArray[np.uint32], lengths: Ints, kinds: NDArray[np.uint8], rich: bool
) -> tuple[Ints, Hashes, NDArray[np.uint32], NDArray[np.uint32]]:
    room = 2 * len(characters)
    hashes, counts, positions = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.uint32)
    starts = np.zeros(len(lengths) + 1, np.int64)
    bits = 4
    for length in lengths:
        while 1 << bits < 3 * length:
            bits += 1
    # An open-addressed set of the current text's terms. Entries below the text's start are stale, so count as empty.
    places = np.full(1 << bits, -1, np.int32)
    last_kind = np.uint32(len(kinds) - 1)
    found = at = 0
    for text in range(len(lengths)):
        end, first, position = at + lengths[text], found, 0
        previous, previous_kind = np.uint32(0), _GAP
        while at < end:
            kind = kinds[min(characters[at], last_kind)]
            if kind == _GAP or (not rich and kind in (_DIGIT, _SYMBOL)):
                at, previous_kind = at + 1, _GAP
                continue
            word = np.uint32((_FNV_START ^ characters[at]) * _FNV_PRIME)
            at += 1
            while kind <= _DIGIT and at < end and kinds[min(characters[at], last_kind)] == kind:
                word = np.uint32((word ^ characters[at]) * _FNV_PRIME)
                at += 1
            paired = kind == _UNSPACED and previous_kind == _UNSPACED
            for turn in range(1 + paired):
                term = np.uint32(previous * _GOLDEN + word + 1) if turn else word
                slot = np.int64(np.uint32(term * _GOLDEN) >> (32 - bits))
                while places[slot] >= first and hashes[places[slot]] != term:
                    slot = (slot + 1) & (len(places) - 1)
                if places[slot] >= first:
                    counts[places[slot]] += 1
                else:
                    places[slot], hashes[found], counts[found], positions[found] = found, term, 1, position
                    found += 1
            previous, previous_kind, position = word, kind, position + 1
        starts[text + 1] = found
    return starts, hashes[:found].copy(), counts[:found].copy(), positions[:found].copy()


@compiled
def index_terms(vocabulary: Hashes) -> NDArray[np.int32]:
    """An open-addressed table of each term's column, for `look_up`."""
    bits = 1
    while 1 << bits < 3 * len(vocabulary):
        bits += 1
    table = np.full(1 << bits, -1, np.int32)
    for column in range(len(vocabulary)):
        slot = (np.int64(np.uint32(vocabulary[column] * _GOLDEN)) * len(table)) >> 32
        while table[slot] >= 0:
            slot = (slot + 1) & (len(table) - 1)
        table[slot] = column
    return table


@compiled
def look_up(hashes: Hashes, vocabulary: Hashes, table: NDArray[np.int32]) -> NDArray[np.int32]:
    """The column of each term, or -1."""
    columns = np.empty(len(hashes), np.int32)
    for place in range(len(hashes)):
        slot = (np.int64(np.uint32(hashes[place] * _GOLDEN)) * len(table)) >> 32
        while table[slot] >= 0 and vocabulary[table[slot]] != hashes[place]:
            slot = (slot + 1) & (len(table) - 1)
        columns[place] = table[slot]
    return columns
