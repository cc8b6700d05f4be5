"""How streams' state is laid out in the two tables.

A stream has a head in the priors table: its tracking state, what it has seen, and where its other parts are.
Those parts (a day's examples, a model) are in the daily table, cut into small records, and never overwritten.

Each owner of a partition has a higher epoch than the one before, and puts it in every key. So a worker that wakes
from a pause can add records but cannot replace its successor's, even under compaction. The highest epoch's head counts.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, MutableMapping
from compression import zstd
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import msgspec

from priorflow.pipeline.engine.streams.stream import TRACKING
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.labels.saving import LazyParts

STATE_VERSION = 2
READABLE_VERSIONS = (1, STATE_VERSION)  # the first only has fewer parts
RECORD_BYTES = 250_000
LANE_ITSELF = ""  # no stream has this name, so state that is no one stream's is saved under it

_encode = msgspec.json.encode  # keys are JSON, so that a console consumer shows them


class _Key(msgspec.Struct, array_like=True):
    """How every key begins."""

    stream: str
    epoch: int


class _Versioned(msgspec.Struct):
    version: int


class _Place(msgspec.Struct, array_like=True):
    epoch: int
    serial: int
    records: int

    def keys(self, stream: str, part: str) -> list[bytes]:
        return [_encode([stream, self.epoch, self.serial, part, number]) for number in range(self.records)]


class _Head(_Versioned):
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
class StoredParts:
    """What the daily changelog holds of one stream, and what is to be deleted once that is saved anew."""

    parts: dict[str, tuple[int, _Place]] = field(default_factory=dict)  # with the hash of each one's data
    stale_heads: tuple[bytes, ...] = ()
    stale_parts: tuple[bytes, ...] = ()


class StoredStreams:
    """What one partition's tables hold, so that a checkpoint writes only what has changed."""

    def __init__(self, epoch: int, table: MutableMapping[str, StoredParts]) -> None:
        """`recover` raises the epoch, should the tables hold one as high."""
        self.epoch = epoch
        self._serial = 0
        self._streams = table
        self._own: dict[str, StoredParts] = {}

    def recover(self, heads: Mapping[bytes, bytes], records: dict[bytes, bytes]) -> Iterator[Recovered]:
        """Uses up the records, so that state is not held twice."""
        record_keys = self._index(records)
        for stream, head_keys in self._index(heads).items():
            head = _open_head(stream, heads[max(head_keys, key=head_keys.__getitem__)])
            stored, unused = StoredParts(stale_heads=tuple(head_keys)), set(record_keys[stream])
            parts = {TRACKING: zstd.decompress(head.tracking)} if head.tracking else {}
            for part, place in head.parts.items():
                keys = place.keys(stream, part)
                if not unused.issuperset(keys):
                    raise PriorflowError(
                        f"the part {part!r} of stream {stream!r} is missing from the daily changelog; "
                        "restore that topic, or start afresh under a new --prefix"
                    )
                parts[part] = zstd.decompress(b"".join(map(records.pop, keys)))
                stored.parts[part] = hash(parts[part]), place
                unused.difference_update(keys)
            stored.stale_parts = tuple(unused)
            self._table(stream)[stream] = stored
            yield Recovered(stream, parts, head.seen)

    def save(self, changes: Changes, stream: str, parts: LazyParts, seen: dict[str, int]) -> None:
        stored = self._table(stream).setdefault(stream, StoredParts())
        self._serial += 1
        is_small = len(cast(bytes, parts[TRACKING])) < RECORD_BYTES
        tracking = zstd.compress(cast(bytes, parts.pop(TRACKING)), 1) if is_small else b""
        for part, (digest, place) in list(stored.parts.items()):
            if part not in parts or not (callable(parts[part]) or hash(parts[part]) == digest):
                changes.stale_parts += place.keys(stream, part)
                del stored.parts[part]
        for part, data in parts.items():
            if part not in stored.parts:
                packed = zstd.compress(data() if callable(data) else data, 1)
                pieces = [packed[start : start + RECORD_BYTES] for start in range(0, len(packed), RECORD_BYTES)]
                place = _Place(self.epoch, self._serial, len(pieces))
                changes.parts.update(zip(place.keys(stream, part), pieces, strict=True))
                stored.parts[part] = hash(data), place
        head = _Head(STATE_VERSION, seen, tracking, {part: place for part, (_, place) in stored.parts.items()})
        changes.heads[_encode(_Key(stream, self.epoch))] = msgspec.msgpack.encode(head)
        changes.stale_heads += stored.stale_heads
        changes.stale_parts += stored.stale_parts
        stored.stale_heads = stored.stale_parts = ()

    def _table(self, stream: str) -> MutableMapping[str, StoredParts]:
        return self._own if stream == LANE_ITSELF else self._streams

    def _index(self, records: Mapping[bytes, bytes]) -> defaultdict[str, dict[bytes, int]]:
        """For each stream, its keys and their epochs."""
        index: defaultdict[str, dict[bytes, int]] = defaultdict(dict)
        for raw in records:
            try:
                key = msgspec.json.decode(raw, type=_Key)
            except msgspec.DecodeError, UnicodeDecodeError:
                raise unknown_state(f"the changelog record {raw[:100]!r}", records[raw]) from None
            index[key.stream][raw] = key.epoch
            self.epoch = max(self.epoch, key.epoch + 1)
        return index


def unknown_state(what: str, value: bytes) -> PriorflowError:
    return PriorflowError(
        f"{what} is of version {_version_of(value)}, and this priorflow reads up to {STATE_VERSION}; nothing was "
        "overwritten. Upgrade priorflow, or start afresh under a new --prefix"
    )


def _version_of(value: bytes) -> int | str:
    try:
        return msgspec.msgpack.decode(value, type=_Versioned).version
    except msgspec.DecodeError, UnicodeDecodeError:
        return "unknown"


def _open_head(stream: str, value: bytes) -> _Head:
    if _version_of(value) not in READABLE_VERSIONS:
        raise unknown_state(f"the state of stream {stream!r}", value)
    return msgspec.msgpack.decode(value, type=_Head)
