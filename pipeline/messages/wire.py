"""The wire format: what a message may hold, and how its many spellings become one."""

import re
import reprlib
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_CLASSES, MAX_ID_LENGTH, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH, MAX_NESTING
from priorflow.pipeline.messages.field_parser import parser
from priorflow.pipeline.messages.fields import Fields

Cell = float | str | bool | None
Input = str | list[Cell] | dict[str, Cell]

DEFAULT_STREAM = "default"
REASONS = ("json", "schema", "time", "scores", "class", "input", "limit")

MILLISECONDS_FROM = 1e11  # as seconds the year 5138; as milliseconds, 1973
_EARLIEST_SECONDS = -1e10
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
PARSE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class BadMessage(PriorflowError):
    """A message that cannot be used. `reason` is one of REASONS."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Message(msgspec.Struct, gc=False):
    """An event, or with a label an example, after decoding."""

    id: str | int | float | None = None
    stream: str = DEFAULT_STREAM
    time: float | None = None
    label: str | None = None
    scores: dict[str, float] | None = None
    features: list[Cell] | dict[str, Cell] | None = None
    text: str | None = None

    @property
    def scores_by_name(self) -> dict[str, float]:
        return self.scores or {}

    @property
    def input(self) -> Input | None:
        return self.text if self.features is None else self.features


class WireMessage(Message, gc=False):
    """An event, or with a label an example. It has scores, features or text."""

    stream: str | int | None = None  # type: ignore[assignment]
    time: float | str | None = None  # type: ignore[assignment]
    label: str | int | float | bool | None = None  # type: ignore[assignment]
    scores: dict[str, float] | list[float] | float | None = None  # type: ignore[assignment]


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    """The answer to one event. Until its stream has a model, `label` is null and `reason` says why."""

    id: str | int | float | None
    stream: str
    time: float | None
    label: str | None
    probabilities: dict[str, float]
    prior: dict[str, float]
    unadjusted_label: str | None
    model: str | None
    reason: str | None = None


def class_name(value: str | float | bool | None) -> str | None:
    """Give each class one name, however it is spelt.

    >>> [class_name(value) for value in (1, "1", 1.0, "1.0", True, "TRUE", " ")]
    ['1', '1', '1', '1', 'true', 'true', None]
    """
    name = "" if value is None else unicodedata.normalize("NFC", str(value).strip())
    if len(name) > MAX_NAME_LENGTH:
        raise BadMessage("limit", f"the class {reprlib.repr(name)} is longer than {MAX_NAME_LENGTH} characters")
    if name.lower() in ("true", "false"):
        return name.lower()
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name or None


def class_names(spellings: Sequence[str]) -> tuple[str, ...]:
    """Name the classes of one classifier."""
    if len(spellings) > MAX_CLASSES:
        raise BadMessage("limit", f"{len(spellings):,} classes are more than the limit of {MAX_CLASSES:,}")
    names = tuple(filter(None, map(class_name, spellings)))
    if len(set(names)) < len(spellings):
        raise BadMessage("class", f"the classes {reprlib.repr(list(spellings))} include an empty or a repeated name")
    return names


def unix_seconds(value: str | float) -> float:
    """Read ISO 8601 (UTC unless it has an offset), Unix seconds or Unix milliseconds.

    >>> unix_seconds("2026-03-01T02:10:00Z"), unix_seconds(1772331000000)
    (1772331000.0, 1772331000.0)
    """
    try:
        if isinstance(value, str) and (":" in value or len(value) <= 8 or not value.replace(".", "", 1).isdigit()):
            moment = datetime.fromisoformat(value.strip())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        number = float(value)
        seconds = number / 1000 if number >= MILLISECONDS_FROM else number
        if _EARLIEST_SECONDS < seconds < MILLISECONDS_FROM:
            return seconds
    except ValueError, OverflowError:
        pass
    raise BadMessage("time", f"the time {reprlib.repr(value)} is not ISO 8601, Unix seconds or Unix milliseconds")


def decoder(fields: Fields, classes: tuple[str, ...] = ()) -> Callable[[bytes], Message]:
    """Return a function from JSON to a Message. `classes` name unnamed scores where `fields` does not."""
    parse = parser(fields, WireMessage)
    names = fields.classes or classes
    # However a model orders them, one probability is that of 1, true or yes.
    backwards = not fields.classes and classes in (("1", "0"), ("true", "false"), ("yes", "no"))

    # This runs for every event, so the usual spellings pass through without a call.
    def decode(raw: bytes) -> Message:
        if len(raw) > 2 * MAX_NESTING:
            _check_size(raw)
        try:
            message: Any = parse(raw)
        except msgspec.ValidationError as error:
            raise BadMessage("schema", str(error)[:300]) from None
        except PARSE_ERRORS as error:
            raise BadMessage("json", _describe_broken(raw, error)) from None
        stream, time, scores = message.stream, message.time, message.scores
        if type(stream) is not str or not stream:
            message.stream = _stream_name(stream)
        if time is not None and (type(time) is not float or not 0.0 < time < MILLISECONDS_FROM):
            message.time = None if time == "" else unix_seconds(time)
        if message.label is not None:
            message.label = class_name(message.label)
        if type(scores) is not dict:
            if scores is not None:
                message.scores = _named(scores, names[::-1] if backwards and type(scores) is float else names)
            elif message.text is None and message.features is None:
                wanted = ", ".join(
                    fields.paths[part] for part in ("scores", "features", "text") if part in fields.paths
                )
                hint = "" if message.label is None else "; a late label must repeat its event"
                raise BadMessage("schema", f"it has none of the fields {wanted}{hint}")
        if len(raw) > MAX_NAME_LENGTH:
            _check_names(message)
        return message  # type: ignore[no-any-return]

    return decode


class _Address(msgspec.Struct, gc=False):
    stream: str | int | None = None


def stream_reader(fields: Fields) -> Callable[[Sequence[bytes]], list[str]]:
    """Return a function that finds each message's stream and reads no more. A broken message gets the default."""
    parse = parser(fields, _Address)

    def stream_of(raw: bytes) -> str:
        try:
            return _stream_name(parse(raw).stream)
        except PARSE_ERRORS:
            return DEFAULT_STREAM

    def streams_of(batch: Sequence[bytes]) -> list[str]:
        try:
            streams: list[Any] = [address.stream for address in map(parse, batch)]
        except PARSE_ERRORS:
            return list(map(stream_of, batch))
        plain = all(type(stream) is str and stream for stream in set(streams))
        return streams if plain else list(map(_stream_name, streams))

    return streams_of


def too_large(size: int) -> BadMessage:
    return BadMessage("limit", f"the message has {size:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")


def _stream_name(value: str | int | None) -> str:
    return DEFAULT_STREAM if value is None or value == "" else str(value)


def _named(scores: list[float] | float, classes: Sequence[str]) -> dict[str, float]:
    if not isinstance(scores, list):
        if len(classes) > 2:
            raise BadMessage("scores", f"one probability ({scores}) cannot score {len(classes)} classes")
        scores = [1.0 - scores, scores]
    if classes and len(scores) != len(classes):
        raise BadMessage(
            "scores", f"it has {len(scores)} scores for the {len(classes)} classes {reprlib.repr(classes)}"
        )
    return dict(zip(classes or map(str, range(len(scores))), scores, strict=True))


def _describe_broken(raw: bytes, error: Exception) -> str:
    return f"{reprlib.repr(raw[:200])} cannot be read: {error}" if raw else "the message is empty"


def _check_size(raw: bytes) -> None:
    if len(raw) > MAX_MESSAGE_BYTES:
        raise too_large(len(raw))
    if (raw.find(b"[") >= 0 or raw.find(b"{", 1) > 0) and raw.count(b"[") + raw.count(b"{") > MAX_NESTING:
        marks = np.frombuffer(_JSON_STRING.sub(b"", raw), np.uint8)
        depth = np.cumsum(np.isin(marks, list(b"[{")).astype(np.int32) - np.isin(marks, list(b"]}"))).max(initial=0)
        if depth > MAX_NESTING:
            raise BadMessage("limit", f"the message is nested {depth:,} deep; the limit is {MAX_NESTING}")


def _check_names(message: Message) -> None:
    if len(message.stream) > MAX_NAME_LENGTH:
        raise BadMessage("limit", f"the stream {reprlib.repr(message.stream)} is over {MAX_NAME_LENGTH} characters")
    if isinstance(message.id, str) and len(message.id) > MAX_ID_LENGTH:
        raise BadMessage("limit", f"the id {reprlib.repr(message.id)} is over {MAX_ID_LENGTH:,} characters")


decode = decoder(Fields())
