"""CSV and its kin, row by row, each with the line that it starts on.

The csv module splits them, and not DuckDB, which gives a good row no line and miscounts a bad one's after a cell of
several lines. Its sniffer also takes a title for the header, and an apostrophe or a decimal comma for syntax.
"""

import csv
from collections.abc import Iterable, Iterator

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.limits import MAX_MESSAGE_BYTES
from priorflow.producers.files.layout import Layout, Row, find_layout, split_rows
from priorflow.producers.files.opening import Lines
from priorflow.producers.files.reading import Reading, Rows, Table, check_width, peek

_TOTALS = frozenset({"Total", "TOTAL", "Totals", "Grand Total", "Sum"})
_LAYOUT_LINES = 200


def delimited_table(blocks: Iterable[Lines], name: str, reading: Reading) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))
    texts = ((block.first, _decoded(block, name)) for block in blocks)
    head, all_texts = peek(texts, lambda text: max(len(text[1]) / _LAYOUT_LINES, len(str(text)) / MAX_MESSAGE_BYTES))
    lines = [*block for _, block in head]
    blank = next(number for number, line in enumerate([*lines, "end"]) if line.strip())
    given = {name.strip().lower() for path in reading.fields.paths.values() for name in path.split(",")}
    layout = find_layout(lines[blank : blank + _LAYOUT_LINES], given)
    check_width(len(layout.names), name)
    if layout.title:
        reading.say(f"{name}: passed over a title or a row of units: {' '.join(layout.title).strip()[:60]!r}.")
    start = head[0][0] + blank + layout.lines_above
    return Table(name, layout.names, _batches(all_texts, start, layout, name, reading), as_text=True)


def _decoded(block: Lines, name: str) -> list[str]:
    if block.lines[0].startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise PriorflowError(f"{name} is a zip or a workbook; unpack it, or save the sheet as CSV")
    content = b"\n".join(block.lines)
    try:
        return [line + "\n" for line in content.replace(b"\0", b"\xff").decode().split("\n")]
    except UnicodeDecodeError as error:
        raise PriorflowError(
            f"{name}, line {block.first + content.count(b'\n', 0, error.start)}: this is not UTF-8 text, or has a "
            "NUL; save it as UTF-8, or give its --encoding, such as cp1252 or utf-16"
        ) from None


def _batches(
    texts: Iterable[tuple[int, list[str]]], start: int, layout: Layout, name: str, reading: Reading
) -> Iterator[Rows]:
    """A row whose quotes are still open at the end of a block is split again with the next."""
    width, doubtful = len(layout.names), {"", *_TOTALS, *layout.header[:1]}  # as a first cell
    unfinished: list[str] = []
    for first, block in texts:
        lines = unfinished + block[max(start - first, 0) :]
        above = first + len(block) - len(lines) - 1
        numbers, rows, unfinished = [], [], []
        for line, last, row in split_rows(lines, layout.dialect, above):
            if isinstance(row, csv.Error):
                if "end of data" in str(row):
                    unfinished, start = lines[line - above - 1 :], line
                else:
                    reading.refuse(line, _bad_quote(line, last))
            elif (len(row) == width and row[0] not in doubtful) or _is_data(row, line, layout, reading):
                numbers.append(line)
                rows.append(row[:width] if len(row) > width else row)
        yield Rows(numbers, rows)
        if sum(map(len, unfinished)) > 4 * MAX_MESSAGE_BYTES:
            raise PriorflowError(
                f"{name}, line {start}: the row is over the limit of {MAX_MESSAGE_BYTES:,} bytes; "
                "look there for a quote that is not closed"
            )
    if unfinished:
        reading.refuse(start, _bad_quote(start, start + len(unfinished) - 1))


def _bad_quote(line: int, last: int) -> str:
    reach = f", which takes in the lines up to {last}" if last > line else ""
    return f"a quote is out of place or not closed{reach}; double quotes within cells"


def _is_data(row: Row, line: int, layout: Layout, reading: Reading) -> bool:
    """If not, the user is told why, unless it is empty or the header, which files that were joined repeat."""
    width = len(layout.names)
    if row != layout.header and not any(map(str.strip, row[width:])):
        row = row[:width]
    if row == layout.header or not any(map(str.strip, row)):
        return False
    if row[0] in _TOTALS and not all(row):
        reading.say(f"Line {line} is taken for a row of totals, and passed over.")
        return False
    if len(row) != width:
        advice = f"put a cell with {layout.dialect['delimiter']!r} in quotes" if len(row) > width else "fill it out"
        reading.refuse(line, f"the table's width is {width}, and this row's is {len(row)}; {advice}, or remove the row")
    return len(row) == width
