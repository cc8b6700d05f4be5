"""From a table's rows to messages."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_CLASSES, MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files import cells, times
from priorflow.producers.files.cells import Ambiguous, Cells
from priorflow.producers.files.column import Column
from priorflow.producers.files.reading import SAMPLE_CELLS, Reading, Rows, Table, peek, summary
from priorflow.producers.files.roles import Roles
from priorflow.producers.files.score_naming import name_scores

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
        there = ", ".join(map(str, columns[:40])) if any(table.names) else f"numbered 1 to {len(columns)}"
        raise PriorflowError(f"{table.file}: {error}. Its columns are {there}") from None
    reading.say(f"{table.file}: {converter.summary()}.")
    if roles["label"]:
        _warn_of_letter_case(roles["label"][0].classes, reading)
    if not roles.inputs:
        return (_labels_by_id(converter.messages(batch), reading) for batch in batches), "teach"
    if roles["label"] and not reading.labels:
        reading.say(_LABEL_NOTICES[use])
    most = SAMPLE_CELLS // max(len(converter.scoring.classes), 1) + 1  # one confidence becomes a score for every class
    parts = (
        Rows(lines[start : start + most], rows[start : start + most])
        for lines, rows in batches
        for start in range(0, len(lines), most)
    )
    return map(converter.messages, parts), use


def _warn_of_letter_case(classes: list[str], reading: Reading) -> None:
    spellings: dict[str, str] = {}
    for name in classes[:MAX_CLASSES]:
        if (other := spellings.setdefault(name.casefold(), name)) != name:
            reading.say(f"Warning: the labels {other!r} and {name!r} differ only in case, and count as two classes.")


def _labels_by_id(messages: Iterable[tuple[int, WireMessage]], reading: Reading) -> Iterator[tuple[int, WireMessage]]:
    """A row with no label has yet to be filled in."""
    for line, message in messages:
        if message.label is not None and message.id is None:
            reading.refuse(line, "the label has no id")
        elif message.label is not None:
            yield line, message


def _share_of_sample(batch: Rows) -> float:
    size = len(str(batch.cells[::16])) * min(len(batch.cells), 16)  # near enough
    return max(len(batch.cells) * len(batch.cells[0]) / SAMPLE_CELLS, size / (4 * MAX_MESSAGE_BYTES))


class _Converter:
    def __init__(self, roles: Roles, table: Table, reading: Reading) -> None:
        self._roles, self._table, self._reading = roles, table, reading
        self.scoring = name_scores(roles, reading)
        self._feature_names = _feature_names(roles["features"]) if roles.headed else ()
        marks = {column.mark for column in roles["scores"] + roles["features"]} - {None}
        self._usual_mark = marks.pop() if len(marks) == 1 else None  # for a column whose own cells leave it open
        self._row_numbers = itertools.count(1)
        self._notes = {"scores": self.scoring.note()}
        if time := roles["time"]:
            order = reading.spelling.date_order or times.date_order(time[0].sample)
            self._read_time, self._notes["time"] = times.reader(time[0].name, time[0].values, order)
            self._check_times(time)

    def summary(self) -> str:
        roles, notes = self._roles, self._notes
        if roles["label"] and roles["label"][0].part != "label" and not self._reading.fields.label_field:
            notes["label"] = "the only column that can be"
        unused = [column for column in roles.free() if column is not self.scoring.prediction]
        parts = {part: list(map(str, columns)) for part, columns in (roles | {"left out": unused}).items()}
        return summary(parts, notes) + "; no label (--label-field names one)" * (not roles["label"])

    def messages(self, batch: Rows) -> Iterator[tuple[int, WireMessage]]:
        columns = list(zip(*batch.cells, strict=True))
        given = {part: [columns[column.number] for column in role] for part, role in self._roles.items()}
        absent, row_numbers = itertools.repeat(None), itertools.islice(self._row_numbers, len(batch.lines))
        try:
            numbers, features = (self._values(self._roles[part], columns) for part in ("scores", "features"))
            scores, faults = self.scoring.read(numbers, columns) if numbers else (absent, {})
            messages = map(
                WireMessage,
                self._ids(*given["id"]) if given["id"] else row_numbers,
                [cells.text(cell).strip() or None for cell in given["stream"][0]] if given["stream"] else absent,
                self._times(*given["time"]) if given["time"] else absent,
                self._labels(*given["label"]) if given["label"] else absent,
                scores,
                self._features(features) if features else absent,
                _joined("\n", given["text"]) if given["text"] else absent,
            )
        except Ambiguous as error:
            lines = (line for line, row in zip(batch.lines, batch.cells, strict=True) if error.cell in row)
            raise PriorflowError(f"{self._table.file}, line {next(lines, batch.lines[0])}: {error}") from None
        for row, fault in sorted(faults.items()):
            self._reading.refuse(batch.lines[row], fault)
        numbered = zip(batch.lines, messages, strict=True)
        return (pair for row, pair in enumerate(numbered) if row not in faults) if faults else numbered

    def _values(self, role: list[Column], columns: Sequence[Cells]) -> list[Cells]:
        def read(column: Column, given: Cells) -> Cells:
            mark = self._reading.spelling.decimal or column.mark or self._usual_mark
            return cells.values(self._texts(given), mark) if column.as_text else given

        return [read(column, columns[column.number]) for column in role]

    def _texts(self, column: Cells) -> Cells:
        return column if self._table.as_text else list(map(cells.text, column))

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
        return list(map(self._read_time, _joined(" ", parts) if parts[1:] else self._texts(parts[0])))

    def _labels(self, column: Cells) -> Cells:
        texts = self._texts(column)
        for word in sorted(cells.MISSING.intersection(texts) - {""}):
            self._reading.say(f"The label {word!r} is taken for no label; rename it if it is a class.")
        return cells.each_distinct(cells.label, texts)

    def _features(self, columns: list[Cells]) -> Iterable[Any]:
        if [column.kind for column in self._roles["features"]] == ["packed"]:
            return (cells.unpacked(cell) if cell is not None else [] for cell in columns[0])
        return cells.maps(self._feature_names, list(map(cells.finite, columns)))


def _feature_names(columns: list[Column]) -> list[str]:
    names = [column.name or str(column) for column in columns]
    for name, count in Counter(names).items():
        if count > 1:
            raise PriorflowError(f"two columns are named {name[:60]!r}; rename one")
        if len(name) > MAX_NAME_LENGTH:
            raise PriorflowError(f"the name {name[:60]!r}... is over the limit of {MAX_NAME_LENGTH} characters")
    return names


def _joined(separator: str, columns: Sequence[Cells]) -> list[str]:
    return [separator.join(map(cells.text, parts)).strip() for parts in zip(*columns, strict=True)]
