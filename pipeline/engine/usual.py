"""A shortcut past the general decoder, for the commonest kinds of batch."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from priorflow.pipeline.limits import MAX_ID_LENGTH, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH, MAX_NESTING
from priorflow.pipeline.messages.field_parser import parser
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.row_types import row_type
from priorflow.pipeline.messages.wire import (
    DEFAULT_STREAM,
    MILLISECONDS_FROM,
    PARSE_ERRORS,
    BadMessage,
    Message,
    unix_seconds,
)

UsualDecoder = Callable[[Sequence[bytes]], list[Message] | None]


@functools.lru_cache(maxsize=256)
def usual_decoder(fields: Fields, classes: tuple[str, ...], listed: bool) -> UsualDecoder:
    """Return a decoder of batches that score just these classes and respell no name. For others it gives None.

    `listed` says that a list of scores is in the order of the classes.
    The messages hold their scores as a Row, so they are only fit for `score_alike` with the same classes.
    """
    if not fields.flat or not row_type(classes, float):
        return lambda batch: None
    decoders = []
    for array_like in (False, True) if listed else (False,):
        parts = [
            ("id", Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)] | int | None, None),
            ("stream", Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)], DEFAULT_STREAM),
            ("label", Literal[classes] | None, None),
            ("scores", row_type(classes, float, array_like)),
        ]
        decoders += [_plain(fields, parts), _with_extras(fields, parts)]

    def decode_usual(batch: Sequence[bytes]) -> list[Message] | None:
        if max(map(len, batch), default=0) <= MAX_MESSAGE_BYTES:
            for decode in decoders:  # a wrong one mostly fails at the first message
                with contextlib.suppress(*PARSE_ERRORS, BadMessage):
                    return decode(batch)
        return None

    return decode_usual


def _plain(fields: Fields, parts: list[Any]) -> UsualDecoder:
    """For times in seconds and no other fields, so that there can be no nesting."""
    seconds = Annotated[float, msgspec.Meta(gt=0, lt=MILLISECONDS_FROM)]
    parts = [*parts, ("time", seconds | None, None), ("features", None, None), ("text", None, None)]
    parse = _parser(fields, parts, forbid_unknown_fields=True)
    return lambda batch: list(map(parse, batch))


def _with_extras(fields: Fields, parts: list[Any]) -> UsualDecoder:
    """For times in any spelling, and any other fields."""
    parse = _parser(fields, [*parts, ("time", float | str | None, None)], forbid_unknown_fields=False)

    def decode(batch: Sequence[bytes]) -> list[Message] | None:
        messages = list(map(parse, batch))
        for message in messages:
            if message.time is not None:
                message.time = unix_seconds(message.time)
        return messages if _most_brackets(batch) <= MAX_NESTING else None

    return decode


def _parser(fields: Fields, parts: list[Any], forbid_unknown_fields: bool) -> Callable[[bytes], Any]:
    shape = msgspec.defstruct(
        "Usual", parts, bases=(Message,), kw_only=True, forbid_unknown_fields=forbid_unknown_fields
    )
    return parser(fields, shape)


def _most_brackets(batch: Sequence[bytes]) -> int:
    """That open, in any one message."""
    text, ends = np.frombuffer(b"".join(batch), np.uint8), np.fromiter(map(len, batch), np.int64, len(batch)).cumsum()
    brackets = np.flatnonzero((text == ord("{")) | (text == ord("[")))
    return int(np.diff(brackets.searchsorted(ends), prepend=0).max())
