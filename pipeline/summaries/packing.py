"""The summariser's parts as bytes: MessagePack, with arrays inside."""

from typing import Any

import msgspec
import numpy as np

FLOATS, INTS = "<f8", "<i8"


def pack(value: object) -> bytes:
    return _ENCODER.encode(value)


def unpack(data: bytes) -> Any:
    return _DECODER.decode(data)


def _pack_array(array: Any) -> msgspec.msgpack.Ext:
    whole = array.dtype.kind == "i"
    content = msgspec.msgpack.encode((array.shape, array.astype(INTS if whole else FLOATS).tobytes()))
    return msgspec.msgpack.Ext(int(whole), content)


def _unpack_array(whole: int, content: memoryview) -> Any:
    shape, data = msgspec.msgpack.decode(content)
    return np.frombuffer(data, INTS if whole else FLOATS).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack_array)
_DECODER = msgspec.msgpack.Decoder(ext_hook=_unpack_array)
