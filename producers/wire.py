"""Writing messages in the wire format."""

from collections.abc import Iterable
from typing import Any

import msgspec


class Outgoing(msgspec.Struct, gc=False, omit_defaults=True):
    """The parts of pipeline.messages.Message, in its order. They are unchecked: the engine judges them."""

    id: Any = None
    stream: Any = None
    time: Any = None
    label: Any = None
    scores: Any = None
    features: Any = None
    text: Any = None


encode = msgspec.json.Encoder().encode


def encode_all(messages: Iterable[Outgoing]) -> list[bytes]:
    return list(map(encode, messages))


def with_label(event: bytes, label: str) -> bytes:
    """Turn an encoded event into its late label.

    >>> with_label(b'{"id":1,"text":"up"}', "earn")
    b'{"id":1,"text":"up","label":"earn"}'
    """
    return b'%s,"label":%s}' % (event[:-1], encode(label))
