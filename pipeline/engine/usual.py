"""A shortcut past the general decoder, for the commonest kind of batch."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec

from pipeline.engine.scoring import ScoreRow
from pipeline.fields import Fields
from pipeline.foreign import parser
from pipeline.limits import MAX_ID_LENGTH, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from pipeline.messages import DEFAULT_STREAM, MILLISECONDS_FROM, PARSE_ERRORS, Message


@functools.lru_cache(maxsize=256)
def usual_decoder(fields: Fields, classes: tuple[str, ...]) -> Callable[[Sequence[bytes]], list[Message] | None]:
    """Return a decoder of batches that score just these classes and need no respelling. For others it gives None.

    Its messages hold a ScoreRow, so they are only fit for `score_alike` with the same classes.
    """
    keys = {f"column{column}": name for column, name in enumerate(classes)}
    # A Struct's keys cannot hold what JSON escapes.
    if not keys or not fields.flat or any(msgspec.json.encode(name)[1:-1] != name.encode() for name in classes):
        return lambda batch: None
    parts: list[Any] = [
        ("id", Annotated[str, msgspec.Meta(max_length=MAX_ID_LENGTH)] | int | None, None),
        ("stream", Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_LENGTH)], DEFAULT_STREAM),
        ("time", Annotated[float, msgspec.Meta(gt=0, lt=MILLISECONDS_FROM)] | None, None),
        ("label", Literal[classes] | None, None),
        ("scores", msgspec.defstruct("Row", [(key, float) for key in keys], bases=(ScoreRow,), rename=keys)),
        ("features", None, None),
        ("text", None, None),
    ]
    # With no other fields there can be no nesting.
    parse: Callable[[bytes], Any] = parser(
        fields, msgspec.defstruct("Usual", parts, bases=(Message,), forbid_unknown_fields=True, kw_only=True)
    )

    def decode_usual(batch: Sequence[bytes]) -> list[Message] | None:
        with contextlib.suppress(*PARSE_ERRORS):
            if max(map(len, batch), default=0) <= MAX_MESSAGE_BYTES:
                return list(map(parse, batch))
        return None

    return decode_usual
