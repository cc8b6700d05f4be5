"""Many messages as one record of the by-stream topic: as they came, where they came from, and decoded."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import cramjam
import msgspec
import numpy as np

from priorflow.pipeline.arrays import objects
from priorflow.pipeline.kafka.records import PLACE, Places, Records, arrivals
from priorflow.pipeline.messages.checking import Decoded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import decode_events
from priorflow.pipeline.messages.msgpack_codec import pack_events, unpack_events
from priorflow.pipeline.worker.stored import READABLE_VERSIONS, STATE_VERSION, unknown_state

_UNPACKED_BYTES = 800_000  # of a bundle's messages, unless it has only one

_encode = msgspec.msgpack.encode
_decode_list = msgspec.msgpack.Decoder(list[bytes | None]).decode


class Bundle(msgspec.Struct, gc=False):
    version: int
    topic: str
    topic_id: str  # offsets start again when a topic is recreated
    packed_places: bytes = msgspec.field(name="places")
    keys: msgspec.Raw
    values: bytes  # msgpack, compressed by lz4. Only a dead letter needs its key and value
    events: bytes = b""  # the same. They only spare a second decoding, so they are left out where there is no room

    @staticmethod
    def unpack(record: bytes) -> Bundle:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            if (bundle := msgspec.msgpack.decode(record, type=Bundle)).version in READABLE_VERSIONS:
                return bundle
        raise unknown_state("a record of the by-stream topic", record)

    @property
    def places(self) -> Places:
        return np.frombuffer(self.packed_places, PLACE)

    @property
    def unpacked_bytes(self) -> int:
        return int.from_bytes(self.values[:4], "little")  # cramjam puts it there

    def records(self) -> Records:
        values = _decode_list(cramjam.lz4.decompress_block(self.values))
        return Records(self.topic, self.places, objects(_decode_list(self.keys)), objects(values))

    def decoded(self, fields: Fields) -> Decoded:
        with contextlib.suppress(msgspec.DecodeError):
            return unpack_events(bytes(cramjam.lz4.decompress_block(self.events)) if self.events else b""), {}
        return decode_records(self.records(), fields)


def decode_records(records: Records, fields: Fields) -> Decoded:
    """An event without a time gets its record's."""
    events, refused = decode_events([value or b"" for value in records.values.tolist()], fields)
    times = np.where(np.isnan(events.times), arrivals(records.places)[events.rows], events.times)
    return replace(events, times=times), refused


def pack_bundles(records: Records, events: Events, topic_id: str, limit: int) -> Iterator[tuple[Events, bytes]]:
    """Yield these events of the records as bundles of at most `limit` bytes, unless a single one is larger."""
    own = records.take(events.rows)
    pieces = sum(map(len, own.values)) // _UNPACKED_BYTES + 1
    if pieces == 1 or len(events) == 1:
        keys, values = msgspec.Raw(_encode(own.keys.tolist())), _encode(own.values.tolist())
        bundle = Bundle(STATE_VERSION, records.topic, topic_id, own.places.tobytes(), keys, _compress(values))
        packed = _encode(msgspec.structs.replace(bundle, events=_compress(pack_events(events))))
        if len(packed) <= limit or len(events) == 1:
            yield events, packed if len(packed) <= limit else _encode(bundle)
            return
        pieces = len(packed) // limit + 1
    for positions in np.array_split(np.arange(len(events)), min(pieces, len(events))):
        yield from pack_bundles(records, events.take(positions), topic_id, limit)


def _compress(data: bytes) -> bytes:
    return bytes(cramjam.lz4.compress_block(data, mode="fast", acceleration=16))
