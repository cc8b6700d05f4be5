"""From a table's rows to messages."""

import contextlib
import itertools
import math
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from priorflow.pipeline.messages.layouts import named_scores
from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files import cells, times
from priorflow.producers.files.cells import Ambiguous, Cells
from priorflow.producers.files.column import Column
from priorflow.producers.files.reading import SAMPLE_CELLS, Reading, Rows, Table, peek
from priorflow.producers.files.roles import Roles

_LABEL_NOTICES = {
    "hide": "Labels are hidden, so each row is predicted without them; --labels after or teach would use them.",
    "after": "With no model, each row is predicted and then learnt from; --labels chooses another way.",
}


def table_messages(table: Table, reading: Reading) -> tuple[Iterable[Iterable[tuple[int, WireMessage]]], str]:
    """Return batches of messages with their lines, and the use of the labels."""
    head, batches = peek((batch for batch in table.batches if batch.cells), _share_of_sample)
    use = reading.labels or ("after" if reading.learns else "hide")
    if not head:
        reading.say(f"{table.file} has no rows.")
        return (), use
    sample = zip(*[*batch.cells for batch in head][: SAMPLE_CELLS // len(table.names)], strict=True)
    columns = list(map(Column, itertools.count(), table.names, sample, itertools.repeat(table.as_text)))
    try:
        converter = _Converter(roles := Roles(columns, reading), table, reading)
    except PriorflowError as error:
        raise PriorflowError(f"{table.file}: {error}") from None
    reading.say(f"{table.file}: {converter.summary()}.")
    if roles["label"] and not reading.labels:
        reading.say(_LABEL_NOTICES[use])
    return map(converter.messages, batches), use


def _share_of_sample(batch: Rows) -> float:
    size = len(str(batch.cells[::16])) * min(len(batch.cells), 16)  # near enough
    return max(len(batch.cells) * len(batch.cells[0]) / SAMPLE_CELLS, size / (4 * MAX_MESSAGE_BYTES))


class _Converter:
    def __init__(self, roles: Roles, table: Table, reading: Reading) -> None:
        self._roles, self._table, self._reading = roles, table, reading
        _check_roles(roles, reading)
        self._classes = roles.score_classes()
        self._feature_names = _feature_names(roles["features"]) if roles.headed else ()
        marks = {column.mark for column in roles["scores"] + roles["features"]} - {None}
        self._usual_mark = marks.pop() if len(marks) == 1 else None  # for a column whose own cells leave it open
        self._row_numbers = itertools.count(1)
        if time := roles["time"]:
            self._in_days = times.are_spreadsheet_days(time[0].name, time[0].values)
            self._date_order = reading.spelling.date_order or times.date_order(time[0].sample)
            self._check_times(time)

    def summary(self) -> str:
        parts = []
        for part, chosen in [*self._roles.items(), ("left out", self._roles.free())]:
            if chosen:
                more = f" and {len(chosen) - 3:,} more" if chosen[3:] else ""
                parts.append(f"{part} {', '.join(map(str, chosen[:3]))}{more}{self._note(part, chosen)}")
        return "; ".join(parts if self._roles["label"] else [*parts, "no label (--label-field names one)"])

    def _note(self, part: str, chosen: list[Column]) -> str:
        classes = self._classes or (self._reading.model_classes if self._reading.model_names_scores else ())
        if part == "scores" and [column.kind for column in chosen] == ["number"] and len(classes) == 2:
            return f" (the probability of {reprlib.repr(classes[1])})"
        if part == "label" and self._roles.label_guessed:
            return " (the last column, since --label-field names none)"
        return " (as a spreadsheet's day numbers)" if part == "time" and self._in_days else ""

    def messages(self, batch: Rows) -> Iterator[tuple[int, WireMessage]]:
        columns = list(zip(*batch.cells, strict=True))
        given = {part: [columns[column.number] for column in role] for part, role in self._roles.items()}
        absent, row_numbers = itertools.repeat(None), itertools.islice(self._row_numbers, len(batch.lines))
        try:
            scores, features = (self._values(self._roles[part], columns) for part in ("scores", "features"))
            messages = map(
                WireMessage,
                self._ids(*given["id"]) if given["id"] else row_numbers,
                [cells.text(cell).strip() or None for cell in given["stream"][0]] if given["stream"] else absent,
                self._times(*given["time"]) if given["time"] else absent,
                self._labels(*given["label"]) if given["label"] else absent,
                self._scores(scores) if scores else absent,
                self._features(features) if features else absent,
                _joined("\n", given["text"]) if given["text"] else absent,
            )
        except Ambiguous as error:
            lines = (line for line, row in zip(batch.lines, batch.cells, strict=True) if error.cell in row)
            raise PriorflowError(f"{self._table.file}, line {next(lines, batch.lines[0])}: {error}") from None
        # The engine would refuse these too, but could not name their cells.
        odd = {row: c for c, values in zip(self._roles["scores"], scores, strict=True) for row in _not_numbers(values)}
        for row, column in sorted(odd.items()):
            cell = reprlib.repr(batch.cells[row][column.number])
            self._reading.refuse(batch.lines[row], f"the score {cell} in {column} is not a number")
        numbered = zip(batch.lines, messages, strict=True)
        return (pair for row, pair in enumerate(numbered) if row not in odd) if odd else numbered

    def _values(self, role: list[Column], columns: Sequence[Cells]) -> list[Cells]:
        if not self._table.as_text:
            return [columns[column.number] for column in role]
        mark = self._reading.spelling.decimal
        return [cells.values(columns[column.number], mark or column.mark or self._usual_mark) for column in role]

    def _ids(self, column: Cells) -> Iterable[Any]:
        return map(cells.identifier, column) if self._table.as_text else column

    def _check_times(self, role: list[Column]) -> None:
        with contextlib.suppress(Ambiguous):  # it is named with its line, once that is converted
            first = self._times(*(column.sample[:20] for column in role))
            unread = [value for value in first if not isinstance(value, int | float | None)]
            if len(unread) > len(first) / 2:
                raise PriorflowError(
                    f"the time {str(unread[0])[:60]!r} in {role[0]} cannot be read; "
                    "write it as 2026-03-01T14:30:00+01:00, check --date-order, or do without with --time-field ''"
                )

    def _times(self, *parts: Cells) -> Cells:
        texts = _joined(" ", parts) if parts[1:] or not self._table.as_text else parts[0]
        if self._in_days:
            return list(map(times.from_spreadsheet_day, cells.values(texts, None)))
        return list(map(times.seconds, texts, itertools.repeat(self._date_order)))

    def _labels(self, column: Cells) -> Cells:
        texts = column if self._table.as_text else list(map(cells.text, column))
        for word in sorted(cells.MISSING.intersection(texts) - {""}):
            self._reading.say(f"The label {word!r} is taken for no label; rename it if it is a class.")
        return cells.each_distinct(cells.label, texts)

    def _scores(self, columns: list[Cells]) -> Iterable[Any]:
        return _maps(self._classes, columns) if columns[1:] else map(self._named, map(cells.unpacked, columns[0]))

    def _named(self, scores: Any) -> Any:
        try:
            return named_scores(scores, self._classes) if self._classes and not isinstance(scores, dict) else scores
        except BadMessage, TypeError:  # it is refused later
            return scores

    def _features(self, columns: list[Cells]) -> Iterable[Any]:
        if [column.kind for column in self._roles["features"]] == ["packed"]:
            return map(cells.unpacked, columns[0])
        return _maps(self._feature_names, list(map(_finite, columns)))


def _check_roles(roles: Roles, reading: Reading) -> None:
    if reading.needs_labels and not roles["label"]:
        raise PriorflowError("no column is left for the label; name it with --label-field")
    if not roles.inputs:
        raise PriorflowError(
            "no column is left for scores, features or text; name one with --scores-field, --features-field or "
            "--text-field, with dots for a nested field of JSON"
        )
    meant = reading.fields.features_field or reading.fields.text_field or reading.fields.scores_field == ""
    if reading.model_classes and not (reading.model_check or roles["scores"] or meant):
        raise PriorflowError("the model only calibrates scores, and none were found; name them with --scores-field")
    if roles["label"] and roles["label"][0].kind == "packed":
        raise PriorflowError(f"the label, {roles['label'][0]}, holds lists; give each row one class")


def _feature_names(columns: list[Column]) -> list[str]:
    names = [column.name or str(column) for column in columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise PriorflowError(f"two columns are named {name[:60]!r}; rename one")
        if len(name) > MAX_NAME_LENGTH:
            raise PriorflowError(f"the name {name[:60]!r}... is over the limit of {MAX_NAME_LENGTH} characters")
    return names


def _not_numbers(column: Cells) -> list[int]:
    """Return the rows that hold neither a finite number nor a list or map."""
    with contextlib.suppress(TypeError, OverflowError):
        if math.isfinite(sum(column)):
            return []
    return [row for row, cell in enumerate(_finite(column)) if isinstance(cells.unpacked(cell), str | None)]


def _finite(column: Cells) -> Cells:
    """NaN and infinity are empty cells, as they would be in JSON."""
    return [None if type(cell) is float and not math.isfinite(cell) else cell for cell in column]


def _maps(names: Sequence[str], columns: list[Cells]) -> Iterable[Any]:
    rows = zip(*columns, strict=True)
    return map(dict, map(zip, itertools.repeat(names), rows)) if names else map(list, rows)


def _joined(separator: str, columns: Sequence[Cells]) -> list[str]:
    return [separator.join(map(cells.text, parts)).strip() for parts in zip(*columns, strict=True)]
