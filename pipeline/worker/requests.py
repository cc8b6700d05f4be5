"""Produce requests that copy their records once. aiokafka's copy them again at each of six levels of nesting."""

from typing import Any

from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.types import Array, Bytes, Int32, Schema


def encode_requests_flat() -> None:
    for version in ProduceRequest._CLASSES:
        version.encode = _encode


def _encode(request: Any) -> bytes:
    pieces: list[bytes] = []
    _add(pieces, request.SCHEMA, [request.get_item(name) for name in request.SCHEMA.names])
    return b"".join(pieces)


def _add(pieces: list[bytes], kind: Any, value: Any) -> None:
    if isinstance(kind, Schema):
        for field, item in zip(kind.fields, value, strict=True):
            _add(pieces, field, item)
    elif isinstance(kind, Array):
        pieces.append(Int32.encode(len(value)))
        for item in value:
            _add(pieces, kind.array_of, item)
    elif kind is Bytes:
        pieces += Int32.encode(len(value)), value
    else:
        pieces.append(kind.encode(value))
