"""CSV and its kin, row by row, each with the line that it starts on."""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.producers.files.columns import known_names
from priorflow.producers.files.layout import Layout, find_layout, rows_of
from priorflow.producers.files.opening import Lines
from priorflow.producers.files.reading import BATCH_CELLS, Reading, Rows, Table, check_width

_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Sum"})
_LAYOUT_LINES = 200
_LAYOUT_CHARACTERS = 2 * MAX_MESSAGE_BYTES


class _Text:
    """Decodes lines for the csv module, and stops a row that quotes stretch over more lines than a message holds."""

    def __init__(self, blocks: Iterable[Lines], name: str) -> None:
        self._name = name
        self.last_line = 0  # of those decoded so far
        self.rows_end = 0  # the last line that is part of no unfinished row
        self.lines = itertools.chain.from_iterable(self._decoded(blocks))

    def _decoded(self, blocks: Iterable[Lines]) -> Iterator[Iterable[str]]:
        unfinished = 0
        for first, lines in blocks:
            yield itertools.repeat("\n", first - 1 - self.last_line)
            content = b"\n".join([*lines, b""])
            self.last_line, end_before = first + len(lines) - 1, self.rows_end
            yield io.StringIO(self._text(content, first), newline="\n")
            unfinished = unfinished + len(content) if self.rows_end == end_before else 0
            if unfinished > 2 * _LAYOUT_CHARACTERS:
                raise PriorflowError(
                    f"{self._name}, line {self.rows_end + 1}: the row is over the limit of {MAX_MESSAGE_BYTES:,} "
                    "bytes; look there for a quote that is not closed"
                )

    def _text(self, content: bytes, first: int) -> str:
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise PriorflowError(f"{self._name} is a zip or a workbook; unpack it, or save the sheet as CSV")
        try:
            text = content.decode()
            if (bad := content.find(b"\0")) < 0:
                return text
        except UnicodeDecodeError as error:
            bad = error.start
        line = first + content.count(b"\n", 0, bad)
        raise PriorflowError(
            f"{self._name}, line {line}: this is not UTF-8 text, or has a NUL; save it as UTF-8, "
            "or give its --encoding, such as cp1252 or utf-16"
        )


def delimited_table(blocks: Iterable[Lines], name: str, reading: Reading) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    text = _Text(blocks, name)
    head: list[str] = []
    size = blank = 0
    for line in text.lines:
        if not head and line.isspace():
            blank = text.rows_end = blank + 1
            continue
        head.append(line)
        size += len(line)
        if len(head) >= _LAYOUT_LINES or size > _LAYOUT_CHARACTERS:
            break
    check_width(max(map(head[-1].count, ",;\t|")) if head and '"' not in head[-1] else 0, name)
    layout = find_layout(head, known_names(reading.fields))
    if layout.title:
        reading.say(f"{name}: passed over a title or a row of units: {' '.join(layout.title).strip()[:60]!r}.")
    lines = itertools.chain(head[layout.lines_above :], text.lines)
    return Table(name, layout.names, _batches(lines, blank + layout.lines_above, text, layout, reading), as_text=True)


def _batches(lines: Iterable[str], above: int, text: _Text, layout: Layout, reading: Reading) -> Iterator[Rows]:
    reader, width = rows_of(lines, layout.dialect), layout.width
    doubtful = {"", *_TOTALS, *(layout.header or [])[:1]}  # as a first cell
    most = max(BATCH_CELLS // width, 1)
    numbers: list[int] = []
    rows: list[list[str]] = []
    text.rows_end, block_end = above, text.last_line
    while True:
        try:
            for row in reader:
                line = text.rows_end + 1
                if (len(row) == width and row[0] not in doubtful) or _is_data(row, line, layout, reading):
                    numbers.append(line)
                    rows.append(row[:width] if len(row) > width else row)
                text.rows_end = above + reader.line_num
                if rows and (len(rows) >= most or text.rows_end >= block_end):
                    yield Rows(numbers, rows)
                    numbers, rows = [], []
                    block_end = max(text.last_line, text.rows_end + 1)
            break
        except csv.Error as error:
            start, text.rows_end = text.rows_end + 1, above + reader.line_num
            reach = f", which takes in the lines up to {text.rows_end}" if text.rows_end > start else ""
            reading.refuse(start, f"a quote is out of place or not closed{reach} ({error}); double quotes within cells")
    if rows:
        yield Rows(numbers, rows)


def _is_data(row: list[str], line: int, layout: Layout, reading: Reading) -> bool:
    """If not, the user is told why, unless it is empty or the header, which files that were joined repeat."""
    if row != layout.header and not any(map(str.strip, row[layout.width :])):
        row = row[: layout.width]
    if row == layout.header or not any(row):
        return False
    if row[0] in _TOTALS and not all(row):
        reading.say(f"Line {line} is taken for a row of totals, and passed over.")
        return False
    if len(row) != layout.width and any(map(str.strip, row)):
        reading.refuse(line, _wrong_width(row, layout))
    return len(row) == layout.width


def _wrong_width(row: list[str], layout: Layout) -> str:
    advice = f"put a cell with {layout.dialect['delimiter']!r} in quotes" if len(row) > layout.width else "fill it out"
    return f"the table's width is {layout.width}, and this row's is {len(row)}; {advice}, or remove the row"
