"""From messages of the right types to Events, with a verdict on each one that is no event."""

import math
import reprlib
from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Floats, objects
from priorflow.pipeline.limits import MAX_ID_LENGTH
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.layouts import Layout, layout_of, values_of, width_of
from priorflow.pipeline.messages.refusals import BadMessage, Refusals
from priorflow.pipeline.messages.spelling import (
    MILLISECONDS_FROM,
    check_class_count,
    class_name,
    stream_name,
    unix_seconds,
)
from priorflow.pipeline.messages.wire import Id, Scores, WireMessage

type Decoded = tuple[Events, Refusals]


def events_from_objects(messages: Sequence[WireMessage]) -> Decoded:
    """For messages that were put together in Python, such as a table's rows, and may hold anything."""
    refused: Refusals = {}
    return events_of(parse_each(_type_checked, messages, refused), refused, Fields())


def parse_each[Raw](parse: Callable[[Raw], WireMessage], raw: Sequence[Raw], refused: Refusals) -> list[WireMessage]:
    """An empty message holds the place of each one that is refused."""
    messages: list[WireMessage] = []
    remaining = map(parse, raw)
    while len(messages) < len(raw):
        try:
            messages.extend(remaining)  # keeps what came before a failure, and can go on after it
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            refused.setdefault(len(messages), _unreadable(raw[len(messages)], error))
            messages.append(WireMessage())
    return messages


def events_of(messages: Sequence[WireMessage], refused: Refusals, fields: Fields) -> Decoded:
    """Add to `refused`, and return the events of all other rows."""
    labels = [message.label if message.label is None else str(message.label) for message in messages]
    ids = [message.id for message in messages]
    _check_ids(ids, refused)
    layouts, scores = _score_columns([message.scores for message in messages], refused)
    events = Events(
        rows=np.arange(len(messages)),
        ids=objects(ids),
        streams=_respelt(Coded.of([message.stream for message in messages]), stream_name, refused),
        times=_times([message.time for message in messages], refused),
        labels=_respelt(Coded.of(labels), class_name, refused),
        layouts=layouts,
        scores=scores,
        inputs=objects([message.text if message.features is None else message.features for message in messages]),
        entries=np.full(len(messages), -1),
        retractions=np.zeros(len(messages), bool),
    )
    if None in layouts.values:
        for row in np.flatnonzero(layouts.codes == layouts.values.index(None)).tolist():
            if events.inputs[row] is None and (events.labels[row] is None or ids[row] is None):
                refused.setdefault(row, _without_input(events.labels[row], fields))
    return events.take(np.delete(events.rows, list(refused))) if refused else events, refused


def _type_checked(message: WireMessage) -> WireMessage:
    return msgspec.convert(msgspec.structs.asdict(message), WireMessage)


def _unreadable(raw: object, error: Exception) -> BadMessage:
    if isinstance(error, msgspec.ValidationError) or not isinstance(raw, bytes):
        return BadMessage("schema", str(error)[:300])
    return BadMessage("json", f"{reprlib.repr(raw[:200])} cannot be read: {error}" if raw else "the message is empty")


def _without_input(label: str | None, fields: Fields) -> BadMessage:
    wanted = ", ".join(fields.paths[part] for part in ("scores", "features", "text") if part in fields.paths)
    if not wanted:
        return BadMessage("schema", f"a label needs the fields {fields.paths.get('id')} and {fields.paths['label']}")
    hint = "" if label is None else "; a label needs its event's id"
    return BadMessage("schema", f"it has none of the fields {wanted}{hint}")


def _check_ids(ids: list[Id], refused: Refusals) -> None:
    if [id for id in ids if type(id) is str and len(id) > MAX_ID_LENGTH]:
        for row, id in enumerate(ids):
            if len(str(id)) > MAX_ID_LENGTH:
                detail = f"the id {reprlib.repr(id)} is over {MAX_ID_LENGTH:,} characters"
                refused.setdefault(row, BadMessage("limit", detail))


def _respelt[Name: Hashable](column: Coded[Any], name_of: Callable[[Any], Name], refused: Refusals) -> Coded[Name]:
    names = []
    for code, value in enumerate(column.values):
        try:
            names.append(name_of(value))
        except BadMessage as error:
            for row in np.flatnonzero(column.codes == code).tolist():
                refused.setdefault(row, error)
            names.append(name_of(None))
    return Coded.of(names).take(column.codes)


def _times(given: list[float | str | None], refused: Refusals) -> Floats:
    def read(row: int, time: float | str | None) -> float:
        try:
            return math.nan if time is None or time == "" else unix_seconds(time)
        except BadMessage as error:
            refused.setdefault(row, error)
            return math.nan

    seconds = _floats([time if type(time) is float else math.nan for time in given])
    if len(others := np.flatnonzero(~((seconds > 0) & (seconds < MILLISECONDS_FROM)))):
        seconds[others] = [read(row, given[row]) for row in others.tolist()]
    return seconds


def _floats(values: list[float]) -> Floats:
    return np.array(array("d", values))  # twice as quick as numpy alone


def _score_columns(given: list[Scores | None], refused: Refusals) -> tuple[Coded[Layout], Floats]:
    def checked(layout: Layout) -> Layout:
        check_class_count(width_of(layout))
        return layout

    # Most are maps, and a call for each would double the cost.
    spelt = Coded.of([tuple(scores) if type(scores) is dict else layout_of(scores) for scores in given])
    layouts = _respelt(spelt, checked, refused)
    if layouts.values != spelt.values:
        given = [None if layout is None else scores for layout, scores in zip(layouts.tolist(), given, strict=True)]
    values = [*(scores.values() if type(scores) is dict else values_of(scores)) for scores in given]
    widths = np.array(list(map(width_of, layouts.values)), np.int64)
    filled = (np.arange(widths.max(initial=0)) < widths[:, None]).take(layouts.codes, axis=0)
    matrix = np.zeros(filled.shape)
    matrix[filled] = _floats(values)
    return layouts, matrix
