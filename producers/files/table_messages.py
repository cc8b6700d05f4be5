"""From a table's rows to messages."""

import contextlib
import itertools
import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_NAME_LENGTH
from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files import cells, times
from priorflow.producers.files.cells import Ambiguous, Column
from priorflow.producers.files.columns import Columns
from priorflow.producers.files.reading import BATCH_CELLS, Reading, Rows, Table, check_width

Batch = tuple[Sequence[int], list[WireMessage]]  # lines, and their messages

# The first rows, from which columns, the decimal mark and the order of dates are chosen.
_SAMPLE_CELLS = 4 * BATCH_CELLS
_SAMPLE_CHARACTERS = 4_000_000
_LABEL_NOTICES = {
    "hide": "Labels are hidden, so each row is predicted without them; --labels after or teach would use them.",
    "after": "With no model, each row is predicted and then learnt from; --labels chooses another way.",
}


def table_messages(table: Table, reading: Reading) -> tuple[str, Iterable[Batch]]:
    """Return the use of the labels, and the messages."""
    batches = iter(table.batches)
    head = _head(batches)
    use = reading.labels or ("after" if reading.learns else "hide")
    if not head:
        reading.say(f"{table.file} has no rows.")
        return use, ()
    check_width(len(head[0].cells[0]), table.file)
    rows = [row for batch in head for row in batch.cells][: max(_SAMPLE_CELLS // len(head[0].cells[0]), 1)]
    try:
        converter = _Converter(table, list(zip(*rows, strict=True)), reading)
    except PriorflowError as error:
        raise PriorflowError(f"{table.file}: {error}") from None
    reading.say(f"{table.file}: {converter.summary()}.")
    if converter.columns.roles.label and not reading.labels:
        reading.say(_LABEL_NOTICES[use])
    return use, map(converter.messages, itertools.chain(head, batches))


def _head(batches: Iterator[Rows]) -> list[Rows]:
    head, count, size = [], 0, 0
    for batch in batches:
        head.append(batch)
        count += len(batch.cells) * len(batch.cells[0])
        size += len(str(batch.cells[::16])) * min(len(batch.cells), 16)  # near enough
        if count >= _SAMPLE_CELLS or size >= _SAMPLE_CHARACTERS:
            break
    return head


class _Converter:
    def __init__(self, table: Table, sample: Sequence[Column], reading: Reading) -> None:
        self._table, self._reading = table, reading
        self.columns = columns = Columns(table.names, sample, table.as_text, reading)
        self._roles = roles = columns.roles
        if reading.needs_labels and not roles.label:
            raise PriorflowError("no column is left for the label; name it with --label-field")
        if not (roles.scores or roles.features or roles.text):
            raise PriorflowError(
                "no column is left for scores, features or text; name one with --scores-field, --features-field or "
                "--text-field, with dots for a nested field of JSON"
            )
        fields = reading.fields
        meant = fields.features_field or fields.text_field or fields.scores_field == ""
        if reading.model_classes and not (reading.model_check or roles.scores or meant):
            raise PriorflowError("the model only calibrates scores, and none were found; name them with --scores-field")
        if any(isinstance(value, list | dict) for column in roles.label for value in columns.values(column)):
            raise PriorflowError(f"the label, {columns.shown(roles.label[0])}, holds lists; give each row one class")
        self._classes = columns.score_classes() if roles.scores else ()
        self._feature_names = self._name_features()
        self._packed = len(roles.features) == 1 and any(
            isinstance(cells.unpacked(value), list | dict) for value in columns.values(roles.features[0])[:20]
        )
        self._marks = self._decimal_marks(sample) if table.as_text else {}
        self._in_days = len(roles.time) == 1 and times.are_spreadsheet_days(
            columns.names[roles.time[0]], columns.values(roles.time[0])
        )
        order = reading.spelling.date_order or (times.date_order(sample[roles.time[0]]) if roles.time else None)
        self._read_time = times.time_reader(order)
        self._rows_read = 0
        self._check_times(sample)

    def summary(self) -> str:
        shown, parts = self.columns.shown, []
        for part, chosen in [*vars(self._roles).items(), ("left out", self.columns.free())]:
            if chosen:
                names = ", ".join(map(shown, chosen[:3])) + (f" and {len(chosen) - 3:,} more" if chosen[3:] else "")
                if part == "label" and self.columns.label_guessed:
                    names += " (the last column, since --label-field names none)"
                if part == "time" and self._in_days:
                    names += " (as a spreadsheet's day numbers)"
                if part == "scores" and (positive := self._class_of_one_probability()):
                    names += f" (the probability of {reprlib.repr(positive)})"
                parts.append(f"{part} {names}")
        return "; ".join(parts if self._roles.label else [*parts, "no label (--label-field names one)"])

    def _class_of_one_probability(self) -> str | None:
        reading, scores = self._reading, self._roles.scores
        classes = self._classes or (reading.model_classes if reading.model_names_scores else ())
        plain = len(scores) == 1 and any(isinstance(value, int | float) for value in self.columns.values(scores[0]))
        return classes[1] if plain and len(classes) == 2 else None

    def messages(self, batch: Rows) -> Batch:
        columns, roles, as_text = list(zip(*batch.cells, strict=True)), self._roles, self._table.as_text
        first, self._rows_read = self._rows_read + 1, self._rows_read + len(batch.cells)

        def part(role: list[int], read: Callable[..., Iterable[Any]]) -> Iterable[Any]:
            return read(*(columns[column] for column in role)) if role else itertools.repeat(None)

        def numbers(role: list[int]) -> list[Column]:
            return [cells.values(columns[c], self._marks[c]) if as_text else columns[c] for c in role]

        try:
            scores = numbers(roles.scores)
            ids = part(roles.id, lambda column: cells.identifiers(column) if as_text else column)
            messages = map(
                WireMessage,
                ids if roles.id else range(first, self._rows_read + 1),
                part(roles.stream, lambda column: cells.each_distinct(_stream, list(map(_text, column)))),
                part(roles.time, self._times),
                part(roles.label, self._labels),
                part(roles.scores, lambda *_: self._scores(scores)),
                part(roles.features, lambda *_: self._features(numbers(roles.features))),
                part(roles.text, _joined),
            )
            return self._without_bad_scores(batch, list(messages), scores)
        except Ambiguous as error:
            lines = (line for line, row in zip(batch.lines, batch.cells, strict=True) if error.cell in row)
            raise PriorflowError(f"{self._table.file}, line {next(lines, batch.lines[0])}: {error}") from None

    def _without_bad_scores(self, batch: Rows, messages: list[WireMessage], scores: list[Column]) -> Batch:
        """The engine would refuse these too, but could not name their cells."""
        odd = {row: c for c, column in zip(self._roles.scores, scores, strict=True) for row in _not_numbers(column)}
        if not odd:
            return batch.lines, messages
        lines, kept = [], []
        for row, (line, message) in enumerate(zip(batch.lines, messages, strict=True)):
            if (column := odd.get(row)) is None:
                lines.append(line)
                kept.append(message)
            else:
                cell = reprlib.repr(batch.cells[row][column])
                self._reading.refuse(line, f"the score {cell} in {self.columns.shown(column)} is not a number")
        return lines, kept

    def _name_features(self) -> list[str] | None:
        if not self.columns.headed:
            return None
        names = [self.columns.names[column] or f"column {column + 1}" for column in self._roles.features]
        if len(set(names)) < len(names):
            repeated = next(name for position, name in enumerate(names) if name in names[:position])
            raise PriorflowError(f"two columns are named {repeated[:60]!r}; rename one")
        if long := [name for name in names if len(name) > MAX_NAME_LENGTH]:
            raise PriorflowError(f"the name {long[0][:60]!r}... is over the limit of {MAX_NAME_LENGTH} characters")
        return names

    def _decimal_marks(self, sample: Sequence[Column]) -> dict[int, str | None]:
        """A column's own cells decide, or else the other columns'."""
        marks = {
            column: self._reading.spelling.decimal or cells.decimal_mark(dict.fromkeys(sample[column]))
            for column in self._roles.scores + self._roles.features
        }
        used = set(marks.values()) - {None}
        return {column: mark or (next(iter(used)) if len(used) == 1 else None) for column, mark in marks.items()}

    def _check_times(self, sample: Sequence[Column]) -> None:
        if not self._roles.time:
            return
        try:
            first = list(self._times(*(sample[column][:20] for column in self._roles.time)))
        except Ambiguous:
            return  # it is named with its line, once that is converted
        unread = [value for value in first if not isinstance(value, int | float | None)]
        if len(unread) > len(first) / 2:
            raise PriorflowError(
                f"the time {str(unread[0])[:60]!r} in {self.columns.shown(self._roles.time[0])} cannot be read; "
                "write it as 2026-03-01T14:30:00+01:00, check --date-order, or do without with --time-field ''"
            )

    def _times(self, dates: Column, *clocks: Column) -> Iterable[Any]:
        if self._in_days:
            return map(times.from_spreadsheet_day, cells.values(dates, None) if self._table.as_text else dates)
        if clocks:
            dates = [" ".join(map(_text, parts)) for parts in zip(dates, *clocks, strict=True)]
        return times.plain_iso_seconds(dates) or list(map(self._read_time, dates))

    def _labels(self, column: Column) -> Column:
        texts = column if self._table.as_text else list(map(_text, column))
        for word in sorted(cells.MISSING.intersection(texts) - {""}):
            self._reading.say(f"The label {word!r} is taken for no label; rename it if it is a class.")
        return cells.each_distinct(cells.label, texts)

    def _scores(self, columns: list[Column]) -> Iterable[Any]:
        if len(columns) > 1:
            return _maps(self._classes or None, columns)
        return [self._named_scores(cells.unpacked(cell)) for cell in columns[0]]

    def _named_scores(self, scores: Any) -> Any:
        with contextlib.suppress(BadMessage):  # the engine refuses what does not fit
            return (
                named_scores(scores, self._classes)
                if self._classes and isinstance(scores, int | float | list)
                else scores
            )
        return scores

    def _features(self, columns: list[Column]) -> Iterable[Any]:
        return (
            map(cells.unpacked, columns[0]) if self._packed else _maps(self._feature_names, list(map(_finite, columns)))
        )


def _not_numbers(column: Column) -> list[int]:
    """Return the rows that hold neither a finite number nor a list or map."""
    with contextlib.suppress(TypeError, OverflowError):
        if math.isfinite(sum(column)):
            return []
    return [
        row
        for row, cell in enumerate(map(cells.unpacked, column))
        if not isinstance(cell, list | dict | int) and not (isinstance(cell, float) and math.isfinite(cell))
    ]


def _finite(column: Column) -> Column:
    """NaN and infinity are empty cells, as they would be in JSON."""
    return [None if type(cell) is float and not math.isfinite(cell) else cell for cell in column]


def _maps(names: Sequence[str] | None, columns: list[Column]) -> Iterable[Any]:
    rows = zip(*columns, strict=True)
    return map(list, rows) if names is None else map(dict, map(zip, itertools.repeat(names), rows))


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _stream(cell: str) -> str | None:
    return cell.strip() or None


def _joined(*columns: Column) -> Iterable[str]:
    return ("\n".join(map(_text, parts)).strip() for parts in zip(*columns, strict=True))
