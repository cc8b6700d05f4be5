"""JSON Lines: messages in the wire format or with the user's names, or the flat rows of a table."""

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from priorflow.pipeline.messages.checking import events_of
from priorflow.pipeline.messages.json_codec import parse_messages, parse_object
from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage, Refusals
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files.opening import Lines
from priorflow.producers.files.reading import SAMPLE_CELLS, USUAL_NAMES, Reading, Rows, Table, check_width
from priorflow.producers.source import Chunk

_SAMPLE_LINES = 100


def sample_objects(lines: Sequence[bytes]) -> list[dict[str, Any]]:
    objects = map(_object, itertools.islice(filter(None, lines), _SAMPLE_LINES))
    return [found for found in objects if found is not None]


def _object(line: bytes) -> dict[str, Any] | None:
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        if b"NaN" in line or b"Infinity" in line:  # as Python and DuckDB write them, though JSON has neither
            line = msgspec.json.encode(json.loads(line))
        return parse_object(line)
    return None


def holds_messages(sample: list[dict[str, Any]], reading: Reading) -> bool:
    """Tell messages, where one field has the input, from a table, where it is spread over several."""
    paths = [path for part, path in reading.fields.paths.items() if part in ("scores", "features", "text")]
    if any("," in path for path in paths):
        return False
    keys = {*found for found in sample}
    if any(path not in keys and _has(found, path) for path in paths for found in sample):  # a table has no nesting
        return True
    unnamed_label = reading.needs_labels and reading.fields.label_field is None and "label" not in keys
    if unnamed_label and any(key.lower() in USUAL_NAMES["label"] for key in keys):
        return False
    return not keys or any(path in keys or path.split(".")[0] in keys for path in paths)


def note_missing_fields(sample: list[dict[str, Any]], name: str, reading: Reading) -> None:
    """A mistyped name would otherwise pass for a field that these messages happen to lack."""
    for part, path in reading.fields.paths.items():
        if sample and getattr(reading.fields, f"{part}_field") and not any(_has(found, path) for found in sample):
            reading.say(f"{name}: --{part}-field names {path!r}, which none of its first lines has.")


def _has(found: Any, path: str) -> bool:
    step, _, rest = path.partition(".")
    return isinstance(found, dict) and (path in found or (bool(rest) and _has(found.get(step), rest)))


def raw_chunks(blocks: Iterable[Lines]) -> Iterator[Chunk]:
    for first, lines in blocks:
        numbers: Sequence[int] = range(first, first + len(lines))
        if not all(lines) or any(map(bytes.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = list(filter(bytes.strip, lines))
        if lines:
            yield Chunk(lines, lines=numbers)


def parsed(blocks: Iterable[Lines], reading: Reading) -> Iterator[Iterable[tuple[int, WireMessage]]]:
    """Yield messages with their lines. Without --classes, unnamed scores stay so, for the model to name."""
    classes = reading.fields.classes
    for chunk in raw_chunks(blocks):
        refused: Refusals = {}
        parsed = parse_messages(chunk.encoded, reading.fields, refused)
        events, _ = events_of(parsed, refused, reading.fields)
        lines, messages = chunk.lines or (), []
        for row, label in zip(events.rows.tolist(), events.labels.tolist(), strict=True):
            message = WireMessage.with_label(parsed[row], label)
            try:
                if classes and message.scores is not None:
                    message.scores = named_scores(message.scores, classes)
                messages.append((lines[row], message))
            except BadMessage as error:
                refused[row] = error
        for row in sorted(refused):
            reading.refuse(lines[row], str(refused[row]))
        yield messages


def flat_table(sample: list[dict[str, Any]], blocks: Iterable[Lines], name: str, reading: Reading) -> Table:
    names = dict.fromkeys(key for found in sample for key in found)
    check_width(len(names), name)

    def rows(lines: Iterable[tuple[int, bytes]]) -> Rows:
        numbers, cells = [], []
        for number, line in lines:
            if (row := _object(line)) is None:
                reading.refuse(number, "it is not a JSON object")
                continue
            if not row.keys() <= names.keys():
                reading.say(f"{name}: fields that its first {_SAMPLE_LINES} lines lack are left out.")
            numbers.append(number)
            cells.append(list(map(row.get, names)))
        return Rows(numbers, cells)

    numbered = (zip(chunk.lines or (), chunk.encoded, strict=True) for chunk in raw_chunks(blocks))
    most = SAMPLE_CELLS // max(len(names), 1)
    return Table(name, list(names), (*map(rows, itertools.batched(lines, most, strict=False)) for lines in numbered))
