"""How streams' state is laid out in the two tables.

A stream has a head in the priors table: its tracking state, what it has seen, and the names of its other parts.
Those parts (a day's examples, a model) are in the daily table, cut into small records, and never overwritten.
Every key names its writer, so a worker that wakes from a pause can add records but cannot replace its successor's,
even under compaction. Recovery takes each stream's furthest head that has all its parts.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import cramjam
import msgspec

from pipeline.engine.saving import TRACKING
from pipeline.errors import PriorflowError

STATE_VERSION = 1
RECORD_BYTES = 250_000

_encode = msgspec.json.encode  # keys are JSON, so that a console consumer shows them


class _Versioned(msgspec.Struct):
    version: int


class _Place(msgspec.Struct, array_like=True):
    writer: str
    messages: int
    records: int

    def keys(self, stream: str, part: str) -> list[bytes]:
        return [_encode([stream, part, self.writer, self.messages, number]) for number in range(self.records)]


class _Head(_Versioned):
    messages: int  # how many the stream has taken: the furthest head has the most
    seen: dict[str, int]
    tracking: bytes  # empty if it is too large, and so a part
    parts: dict[str, _Place]


class Recovered(NamedTuple):
    stream: str
    parts: dict[str, bytes]
    seen: dict[str, int]


@dataclass
class Changes:
    """One checkpoint's writes, in their order. The deletions must wait for a successful commit."""

    parts: dict[bytes, bytes] = field(default_factory=dict)
    heads: dict[bytes, bytes] = field(default_factory=dict)
    stale_heads: list[bytes] = field(default_factory=list)
    stale_parts: list[bytes] = field(default_factory=list)


@dataclass(slots=True)
class _Stored:
    messages: int = 0
    parts: dict[str, tuple[bytes, _Place]] = field(default_factory=dict)
    stale_heads: tuple[bytes, ...] = ()
    stale_parts: tuple[bytes, ...] = ()


class StoredStreams:
    """What one partition's tables hold, so that a checkpoint writes only what has changed."""

    def __init__(self) -> None:
        self._writer = secrets.token_hex(6)
        self._streams: defaultdict[str, _Stored] = defaultdict(_Stored)

    def recover(self, heads: Mapping[bytes, bytes], records: Mapping[bytes, bytes]) -> Iterator[Recovered]:
        record_keys = _by_stream(records)
        for stream, head_keys in _by_stream(heads).items():
            whole = [
                head
                for head in (_open_head(stream, heads[key]) for key in head_keys)
                if all(key in records for part, place in head.parts.items() for key in place.keys(stream, part))
            ]
            if not whole:
                raise PriorflowError(
                    f"part of the state of stream {stream!r} is missing from the daily changelog; "
                    "restore that topic, or start afresh under a new --prefix"
                )
            head = max(whole, key=lambda head: head.messages)
            stored, unused = _Stored(head.messages, stale_heads=tuple(head_keys)), set(record_keys[stream])
            for part, place in head.parts.items():
                keys = place.keys(stream, part)
                stored.parts[part] = _unpack(b"".join(records[key] for key in keys)), place
                unused.difference_update(keys)
            stored.stale_parts = tuple(unused)
            self._streams[stream] = stored
            tracking = {TRACKING: _unpack(head.tracking)} if head.tracking else {}
            yield Recovered(stream, tracking | {part: data for part, (data, _) in stored.parts.items()}, head.seen)

    def save(
        self, changes: Changes, stream: str, parts: dict[str, bytes], new_messages: int, seen: dict[str, int]
    ) -> None:
        stored = self._streams[stream]
        stored.messages += new_messages
        tracking = _pack(parts.pop(TRACKING)) if len(parts[TRACKING]) < RECORD_BYTES else b""
        for part, (data, place) in list(stored.parts.items()):
            if parts.get(part) != data:
                changes.stale_parts += place.keys(stream, part)
                del stored.parts[part]
        for part, data in parts.items():
            if part not in stored.parts:
                packed = _pack(data)
                pieces = [packed[start : start + RECORD_BYTES] for start in range(0, len(packed), RECORD_BYTES)]
                place = _Place(self._writer, stored.messages, len(pieces))
                changes.parts.update(zip(place.keys(stream, part), pieces, strict=True))
                stored.parts[part] = data, place
        places = {part: place for part, (_, place) in stored.parts.items()}
        head = _Head(STATE_VERSION, stored.messages, seen, tracking, places)
        changes.heads[_encode([stream, self._writer])] = msgspec.msgpack.encode(head)
        changes.stale_heads += stored.stale_heads
        changes.stale_parts += stored.stale_parts
        stored.stale_heads = stored.stale_parts = ()


def unknown_state(what: str, version: object) -> PriorflowError:
    return PriorflowError(
        f"{what} is of version {version}, and this priorflow reads version {STATE_VERSION}; nothing was "
        "overwritten. Upgrade priorflow, or start afresh under a new --prefix"
    )


def version_of(value: bytes) -> int | str:
    try:
        return msgspec.msgpack.decode(value, type=_Versioned).version
    except (msgspec.DecodeError, UnicodeDecodeError):
        return "unknown"


def _open_head(stream: str, value: bytes) -> _Head:
    if (version := version_of(value)) != STATE_VERSION:
        raise unknown_state(f"the state of stream {stream!r}", version)
    return msgspec.msgpack.decode(value, type=_Head)


class _Key(msgspec.Struct, array_like=True):
    stream: str


def _by_stream(records: Mapping[bytes, bytes]) -> defaultdict[str, list[bytes]]:
    keys = defaultdict(list)
    for key in records:
        try:
            keys[msgspec.json.decode(key, type=_Key).stream].append(key)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise unknown_state(f"the changelog record {key[:100]!r}", "unknown") from None
    return keys


def _pack(data: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(data, level=1))


def _unpack(packed: bytes) -> bytes:
    return bytes(cramjam.zstd.decompress(packed))
