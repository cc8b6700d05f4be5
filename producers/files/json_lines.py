"""JSON Lines: messages in the wire format or with the user's names, or the flat rows of a table."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from priorflow.pipeline.messages.checking import events_of
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import parse_messages, parse_object
from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage, Refusals
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files.opening import Lines
from priorflow.producers.files.reading import BATCH_CELLS, USUAL_LABELS, Reading, Rows, Table, check_width
from priorflow.producers.source import Chunk

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_NAN_HINT = "; write null for NaN"
_SAMPLE_LINES = 100


def sample_objects(lines: Sequence[bytes]) -> list[dict[str, Any]]:
    objects = []
    for line in itertools.islice(filter(None, lines), _SAMPLE_LINES):
        with contextlib.suppress(*_UNREADABLE):
            objects.append(parse_object(line))
    return objects


def holds_messages(sample: list[dict[str, Any]], reading: Reading) -> bool:
    """Tell messages, where one field has the input, from a table, where it is spread over several."""
    paths = [path for part, path in reading.fields.paths.items() if part in ("scores", "features", "text")]
    if any("," in path for path in paths):
        return False
    keys = {key for found in sample for key in found}
    if any(path not in keys and _has(found, path) for path in paths for found in sample):  # a table has no nesting
        return True
    unnamed_label = reading.needs_labels and reading.fields.label_field is None and "label" not in keys
    if unnamed_label and any(key.lower() in USUAL_LABELS for key in keys):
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


def is_wire_format(fields: Fields) -> bool:
    return not fields.classes and fields.paths == Fields().paths


def parsed(blocks: Iterable[Lines], reading: Reading) -> Iterator[tuple[list[int], list[WireMessage]]]:
    """Yield line numbers and messages. Without --classes, unnamed scores stay so, for the model to name."""
    classes = reading.fields.classes
    for chunk in raw_chunks(blocks):
        refused: Refusals = {}
        parsed = parse_messages(chunk.encoded, reading.fields, refused)
        events, _ = events_of(parsed, refused, reading.fields)
        lines, numbers, messages = chunk.lines or (), [], []
        for row, label in zip(events.rows.tolist(), events.labels.tolist(), strict=True):
            message = WireMessage.with_label(parsed[row], label)
            try:
                if classes and message.scores is not None:
                    message.scores = named_scores(message.scores, classes)
            except BadMessage as error:
                refused[row] = error
                continue
            numbers.append(lines[row])
            messages.append(message)
        for row in sorted(refused):
            reading.refuse(lines[row], str(refused[row]))
        yield numbers, messages


def flat_table(sample: list[dict[str, Any]], blocks: Iterable[Lines], name: str, reading: Reading) -> Table:
    names = list(dict.fromkeys(key for found in sample for key in found))
    check_width(len(names), name)
    known = set(names)

    def batches() -> Iterator[Rows]:
        for chunk in raw_chunks(blocks):
            numbers, rows = [], []
            for number, line in zip(chunk.lines or (), chunk.encoded, strict=True):
                try:
                    row = parse_object(line)
                except _UNREADABLE as error:
                    reading.refuse(number, f"it is not a JSON object ({error}){_NAN_HINT * (b'NaN' in line)}")
                    continue
                if not row.keys() <= known:
                    reading.say(f"{name}: fields that its first {_SAMPLE_LINES} lines lack are left out.")
                numbers.append(number)
                rows.append(list(map(row.get, names)))
                if len(rows) * len(names) >= BATCH_CELLS:
                    yield Rows(numbers, rows)
                    numbers, rows = [], []
            if rows:
                yield Rows(numbers, rows)

    return Table(name, names, batches())
