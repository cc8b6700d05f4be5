"""JSON to Events, and Predictions to JSON."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES, MAX_NESTING
from priorflow.pipeline.messages.checking import Decoded, events_of, parse_each
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.predictions import Answers, Predictions
from priorflow.pipeline.messages.refusals import BadMessage, Refusals, too_large
from priorflow.pipeline.messages.wire import Prediction, WireMessage

_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_DIGITS = 11  # significant, of a probability
_POWERS = 10.0 ** np.arange(_DIGITS + 100)

encode = msgspec.json.Encoder().encode
_encode_lines = msgspec.json.Encoder().encode_lines
parse_object = msgspec.json.Decoder(dict[str, Any]).decode


def decode_events(raw: Sequence[bytes], fields: Fields | None = None) -> Decoded:
    refused: Refusals = {}
    return events_of(parse_messages(raw, fields := fields or Fields(), refused), refused, fields)


def parse_messages(raw: Sequence[bytes], fields: Fields, refused: Refusals) -> list[WireMessage]:
    if max(map(len, raw), default=0) > 2 * MAX_NESTING:
        refused |= {row: refusal for row, message in enumerate(raw) if (refusal := _past_limit(message))}
        raw = [b"" if row in refused else message for row, message in enumerate(raw)] if refused else raw
    return parse_each(_parser(fields), raw, refused)


def encode_predictions(predictions: Predictions) -> list[bytes]:
    """A JSON object for each, in the order of their events."""
    lines: list[bytes] = predictions.column(encode_answers).tolist()
    return lines


def _past_limit(raw: bytes) -> BadMessage | None:
    if len(raw) > MAX_MESSAGE_BYTES:
        return too_large(len(raw))
    if raw.count(b"[") + raw.count(b"{") <= MAX_NESTING:
        return None
    marks = np.frombuffer(_JSON_STRING.sub(b"", raw), np.uint8)
    depth = np.cumsum(np.isin(marks, list(b"[{")).astype(np.int32) - np.isin(marks, list(b"]}"))).max(initial=0)
    detail = f"the message is nested {depth:,} deep; the limit is {MAX_NESTING}"
    return BadMessage("limit", detail) if depth > MAX_NESTING else None


@functools.cache
def _parser(fields: Fields) -> Callable[[bytes], WireMessage]:
    paths = fields.paths
    if not fields.flat:
        return lambda raw: msgspec.convert(_pick(parse_object(raw), paths), WireMessage)
    # Renaming inside the decoder costs nothing per message.
    parts = [(part.name, part.type, None) for part in msgspec.structs.fields(WireMessage)]
    renamed = msgspec.defstruct("Renamed", parts, gc=False, rename=lambda name: paths.get(name, f"(no {name})"))
    parse: Callable[[bytes], Any] = msgspec.json.Decoder(renamed).decode
    return parse


def _pick(document: dict[str, Any], paths: dict[str, str]) -> dict[str, Any]:
    def follow(path: str) -> Any:
        if path in document:  # a flat name with a dot in it
            return document[path]
        found: Any = document
        for step in path.split("."):
            found = found.get(step) if isinstance(found, dict) else None
        return found

    return {name: follow(path) for name, path in paths.items()}


def encode_answers(answers: Answers) -> list[bytes]:
    events = answers.events
    predictions = map(
        Prediction,
        events.ids.tolist(),
        events.streams.tolist(),
        events.times.tolist(),  # NaN is written as null
        answers.labels.tolist(),
        _by_class(answers.classes, answers.probabilities),
        _by_class(answers.classes, answers.priors),
        answers.unadjusted_labels.tolist(),
        answers.models.tolist(),
        itertools.repeat(answers.reason),
    )
    return _encode_lines(predictions).split(b"\n")[:-1]  # quicker than a call for each


def _by_class(classes: tuple[str, ...], shares: Floats) -> Iterable[Any]:
    if not classes:
        return itertools.repeat({})
    scales = _POWERS[_DIGITS - np.ceil(np.log10(np.maximum(shares, 1e-98))).astype(np.int64)]
    return map(_shares_type(classes), *(np.rint(shares * scales) / scales).T.tolist())


@functools.lru_cache(maxsize=256)
def _shares_type(classes: tuple[str, ...]) -> Callable[..., Any]:
    """msgspec writes a Struct far quicker than a dict, but its keys cannot hold what JSON escapes."""
    if any(encode(name)[1:-1] != name.encode() for name in classes):
        return lambda *shares: dict(zip(classes, shares, strict=True))
    keys = {f"column{column}": name for column, name in enumerate(classes)}
    return msgspec.defstruct("Shares", list(keys), rename=keys, gc=False)
