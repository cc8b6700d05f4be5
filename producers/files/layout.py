"""How a delimited file is laid out: its delimiter, any title above it, and its header."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from priorflow.producers.files.cells import MISSING, is_number
from priorflow.producers.files.names import LABEL, USUAL
from priorflow.producers.files.times import is_date

Row = list[str]

# In order of preference: commas come late, because they also turn up in numbers.
_DIALECTS: tuple[dict[str, Any], ...] = (
    *({"delimiter": delimiter} for delimiter in "\t;|,"),
    {"delimiter": "\t", "quoting": csv.QUOTE_NONE},
    {"delimiter": ",", "escapechar": "\\"},
)
_HEADINGS = {"score", "probability", "y_true", "true_label"}.union(LABEL - {"y", "true"}, *USUAL.values())
_SPACES = {"delimiter": " "}


class Layout(NamedTuple):
    dialect: dict[str, Any]
    header: Row  # as written; empty without one
    names: Row  # one for each cell of a row
    lines_above: int  # the title's and the header's
    title: Row | None  # the first row that is passed over


def split_rows(
    lines: Sequence[str], dialect: dict[str, Any], above: int = 0
) -> Iterator[tuple[int, int, Row | csv.Error]]:
    """Yield each row, or what is wrong with it, after its first and its last line."""
    reader, last = csv.reader(lines, strict=True, skipinitialspace=True, **dialect), above
    while True:
        try:
            for row in reader:
                yield last + 1, (last := above + reader.line_num), row
            return
        except csv.Error as error:
            yield last + 1, (last := above + reader.line_num), error


def find_layout(lines: Sequence[str], given_names: set[str]) -> Layout:
    """The names that options give, in lower case, show a row to be the header, as the usual names do."""
    known_names = {name for name in given_names.union(_HEADINGS) if not name.isdigit()}
    dialect = max(_DIALECTS, key=lambda dialect: _agreement(lines, dialect))
    if _agreement(lines, dialect) <= 0.25:
        spaced = _agreement(lines, _SPACES) > 0.6 and " " in lines[0].strip()  # or else it is one column of words
        dialect = _SPACES if spaced else {"delimiter": ","}
    ended = [(last, row) for _, last, row in split_rows(lines, dialect) if isinstance(row, list) and _filled(row)]
    if not ended:
        return Layout(dialect, [], [""], 0, None)
    rows = [row for _, row in ended]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    body = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    valued = [
        column
        for column, cells in enumerate(zip(*body, strict=True))
        if (filled := [cell for cell in cells[:20] if cell.strip() not in MISSING])
        and sum(map(_is_value, filled)) > len(filled) / 2
    ]
    top = _top_row(rows, width, valued, known_names)
    title = rows[0] if top else None
    first, below = rows[top], [row for row in rows[top + 1 :] if len(row) == width]
    if not _is_header(first, below, valued, known_names):
        return Layout(dialect, [], [""] * width, ended[top - 1][0] if top else 0, title)
    names = [name.strip() for name in first]
    if len(names) == width - 1 and any(row[-1].strip() for row in below):
        names.insert(0, "")  # R writes a row's name first, and no heading for it
    if len(below) > 1 and below[0] != first and _is_units(rows[top + 1], valued):
        top, title = top + 1, title or rows[top + 1]
    return Layout(dialect, first, (names + [""] * width)[:width], ended[top][0], title)


def _agreement(lines: Sequence[str], dialect: dict[str, Any]) -> float:
    """The share of rows that this dialect splits into one same number of cells."""
    rows = [row for _, _, row in split_rows(lines, dialect) if isinstance(row, csv.Error) or _filled(row)]
    split = Counter(len(row) for row in rows if isinstance(row, list) and len(row) > 1)
    return max(split.values()) / len(rows) if split else 0.0


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _top_row(rows: Sequence[Row], width: int, valued: Sequence[int], known_names: Collection[str]) -> int:
    """Pass over titles and notes: rows that are mostly empty, or that have a fuller header below them."""
    fullest = max(_filled(row) for row in rows if len(row) == width)
    for top, row in enumerate(rows[:-1]):
        following = rows[top + 1]
        fits = len(row) == width or (len(row) == width - 1 and len(row) > 1) or _filled(row) == width
        if not fits or row[0].startswith(("sep=", "# ")):
            continue
        if len(following) == width and _filled(row) < _filled(following) and _has_headings(following, valued):
            continue
        if _filled(row) > fullest / 2 or _has_name(row, known_names) or (width == 2 and not row[0]):
            return top
        if _filled(row) > 1 and any(map(_is_value, following)) and not _has_headings(following, valued):
            return top  # data follow, so this is their header or their first row
    return len(rows) - 1 if len(rows[0]) != width else 0


def _has_name(row: Row, known_names: Collection[str]) -> bool:
    return any(cell.strip().lower() in known_names for cell in row)


def _has_headings(row: Row, valued: Sequence[int]) -> bool:
    """Whether words stand above the columns of numbers and dates."""
    cells = [row[column].strip() for column in valued if column < len(row) and row[column].strip() not in MISSING]
    return bool(cells) and sum(not _is_value(cell) for cell in cells) >= len(cells) / 2


def _is_units(row: Row, valued: Sequence[int]) -> bool:
    return len(valued) > 1 and _has_headings(row, valued) and not any(map(_is_value, row))


def _is_header(row: Row, below: Sequence[Row], valued: Sequence[int], known_names: Collection[str]) -> bool:
    if below and len(row) != len(below[0]):
        return True
    data = [other for other in below if other != row]
    unrepeated = [cell for column, cell in enumerate(row) if not cell or all(other[column] != cell for other in data)]
    if _has_headings(row, valued) and len(unrepeated) == len(row):
        return True
    # pandas numbers the columns that have no name.
    numbers = [cell.strip() for cell in row if _is_value(cell)]
    if _has_name(unrepeated, known_names) or (len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))):
        return True
    return not numbers and (len(unrepeated) == len(row) or len(valued) > 1)
