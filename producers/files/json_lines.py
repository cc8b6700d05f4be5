"""JSON Lines: messages in the wire format or with the user's names, or the flat rows of a table."""

import collections
import contextlib
import functools
import itertools
import json
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from priorflow.pipeline.messages.checking import events_of
from priorflow.pipeline.messages.json_codec import parse_messages, parse_object
from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage, Refusals
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files.cells import unpacked
from priorflow.producers.files.names import part_named
from priorflow.producers.files.opening import Lines
from priorflow.producers.files.reading import SAMPLE_CELLS, Reading, Rows, Table, check_width, summary
from priorflow.producers.source import Chunk

_SAMPLE_LINES = 100
_INPUTS = ("scores", "features", "text")


def sample_objects(lines: Sequence[bytes], reading: Reading) -> list[dict[str, Any]]:
    objects = map(json_object, itertools.islice(filter(None, lines), _SAMPLE_LINES))
    return [flattened(found, _whole(reading)) for found in objects if found is not None]


def json_object(line: bytes) -> dict[str, Any] | None:
    with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
        if b"NaN" in line or b"Infinity" in line:  # as Python and DuckDB write them, though JSON has neither
            line = msgspec.json.encode(json.loads(line))
        return parse_object(line)
    return None


def flattened(found: dict[str, Any], is_whole: Callable[[str], bool]) -> dict[str, Any]:
    """Name nested fields with dots."""
    flat, waiting = {}, list(reversed(found.items()))
    while waiting:
        path, value = waiting.pop()
        if type(value) is dict and not is_whole(path) and unpacked(value) is value:  # Spark's vectors are one value
            waiting += [(f"{path}.{key}", inner) for key, inner in reversed(value.items())]
        else:
            flat[path] = value
    return flat


def _whole(reading: Reading) -> Callable[[str], bool]:
    """Maps of scores or features stay in one piece, unless an option reaches into them."""
    given = {*path.split(",") for path in reading.fields.paths.values()}
    parents = {path.rpartition(".")[0] for path in given}
    return lambda path: path not in parents and (path in given or part_named(path) in ("scores", "features"))


def holds_messages(sample: list[dict[str, Any]], reading: Reading) -> bool:
    """Messages are read as a worker reads them. What a worker would not understand is a table."""
    fields, paths, first = reading.fields, reading.fields.paths, dict(collections.ChainMap(*sample))
    inputs = {part: first[paths[part]] for part in _INPUTS if paths.get(part) in first}
    others = {part_named(key) for key in first if key not in paths.values()}
    scores, features = inputs.get("scores"), inputs.get("features")
    if reading.only_labels or (others and not inputs) or unpacked(scores) != scores:
        return False
    if not isinstance(features, list | dict | None) or unpacked(features) != features:
        return False
    chosen = "scores" in inputs or fields.scores_field is not None or fields.text_field or fields.features_field
    if others & {"scores", "prediction"} and not (chosen or reading.model_check):
        return False
    unnamed = isinstance(scores, int | float | list) and not fields.classes
    other_label = fields.label_field is None and ("label" in others or (others and "label" not in first))
    return not (reading.needs_labels and (unnamed or other_label))


def describe(sample: list[dict[str, Any]], reading: Reading) -> str:
    """A mistyped name would otherwise pass for a field that these messages happen to lack."""
    keys, paths = dict.fromkeys(key for found in sample for key in found), reading.fields.paths
    parts = {part: [repr(path)] for part, path in paths.items() if path in keys}
    unused = [key for key in keys if key not in paths.values()]
    parts["left out"] = list(map(reprlib.repr, unused))
    said = [f"messages with {summary(parts, {}) or 'no fields'}"]
    for part, path in paths.items():
        if path not in keys and getattr(reading.fields, f"{part}_field"):
            said.append(f"--{part}-field names {path!r}, which none of its first lines has")
        elif path not in keys and part not in _INPUTS:
            said += [f"--{part}-field {key} would use that field" for key in unused if part_named(key) == part][:1]
    return "; ".join(said)


def raw_chunks(blocks: Iterable[Lines]) -> Iterator[Chunk]:
    for first, lines in blocks:
        numbers: Sequence[int] = range(first, first + len(lines))
        if not all(lines) or any(map(bytes.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = list(filter(bytes.strip, lines))
        if lines:
            yield Chunk(lines, lines=numbers)


def is_label_by_id(message: WireMessage) -> bool:
    no_input = message.scores is None and message.features is None and message.text is None
    return no_input and message.id is not None and message.label is not None


def parsed(blocks: Iterable[Lines], reading: Reading) -> Iterator[Iterable[tuple[int, WireMessage]]]:
    """Yield messages with their lines. Without --classes, unnamed scores stay so, for the model to name."""
    classes = reading.fields.classes
    for chunk in raw_chunks(blocks):
        refused: Refusals = {}
        parsed = parse_messages(chunk.encoded, reading.fields, refused)
        by_id = {row: str(message.label) for row, message in enumerate(parsed) if is_label_by_id(message)}
        events, _ = events_of(parsed, refused, reading.fields)
        labels = dict(zip(events.rows.tolist(), events.labels.tolist(), strict=True)) | by_id  # the engine judges those
        lines, messages = chunk.lines or (), []
        for row, label in sorted(labels.items()):
            refused.pop(row, None)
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
    names = dict.fromkeys(key for found in sample for key in found) or {"": None}
    check_width(len(names), name)
    is_whole, nested = functools.lru_cache(_whole(reading)), any("." in name for name in names)

    def rows(lines: Iterable[tuple[int, bytes]]) -> Rows:
        numbers, cells = [], []
        for number, line in lines:
            if (row := json_object(line)) is None:
                reading.refuse(number, "it is not a JSON object")
                continue
            row = flattened(row, is_whole) if nested else row
            if not row.keys() <= names.keys():
                reading.say(f"{name}: fields that its first {_SAMPLE_LINES} lines lack are left out.")
            numbers.append(number)
            cells.append(list(map(row.get, names)))
        return Rows(numbers, cells)

    numbered = (zip(chunk.lines or (), chunk.encoded, strict=True) for chunk in raw_chunks(blocks))
    most = SAMPLE_CELLS // len(names)
    return Table(name, list(names), (*map(rows, itertools.batched(lines, most, strict=False)) for lines in numbered))
