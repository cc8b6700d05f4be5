"""Numbers, labels and empty cells, as people and their spreadsheets write them."""

import contextlib
import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.pipeline.messages.spelling import class_name

Cells = Sequence[Any]

# What R, pandas, spreadsheets and databases write for no value.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>", "NULL", "null", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
)

ROUNDING = 0.001  # how far a saved probability may stray past 0 or 1

_DECORATED = re.compile(
    r"([-+(]?)\s?[$€£¥]?\s?(-?)([\d.,][\d.,\x27\u2019\s]{0,40}?(?:[eE][-+]?\d+)?)\s?([%$€£¥]?)(-?)\)?"
)
_SPACED_GROUP = re.compile(r"(?<=\d)[\x27\u2019\s](?=\d{3}(?!\d))")
_WITH_POINT = re.compile(r"(?:[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:[eE][-+]?\d+)?")
_OTHER_MARKS = str.maketrans(",.", ".,")
_WHOLE_WITH_COMMA = re.compile(r"(-?\d+),0+")
_PLAIN_INTEGER = re.compile(r"(0|[1-9][0-9]{0,14})(?:[.,]0+)?")
_NUMPY_SCALAR = re.compile(r"np\.\w{1,12}\(([^()]*)\)")
_ROW_OF_NUMBERS = re.compile(r"(?:array|tensor|DenseVector)?[\[({]+([-+.,\deE\s]+)[\])}]+(?:, dtype=[\w.]+\))?")
_BARE_KEY = re.compile(r"(?<=[{ ])(-?\d+|True|False)(?=:)")
_LONGEST_SPARSE = 1_000  # a longer vector would fill memory with zeros


class Ambiguous(PriorflowError):
    def __init__(self, cell: str, choices: str) -> None:
        super().__init__(f"{cell.strip()!r} can be read in two ways; give {choices}")
        self.cell = cell


def readings(text: str) -> tuple[float | None, float | None]:
    """Return the number with a decimal point, and with a decimal comma.

    >>> readings("0,5"), readings("1,234"), readings("$1,234.50"), readings("55%"), readings("blue")
    ((None, 0.5), (1234.0, 1.234), (1234.5, None), (0.55, 0.55), (None, None))
    """
    found = _DECORATED.fullmatch(unicodedata.normalize("NFKC", text.strip()[:80]).replace("\N{MINUS SIGN}", "-"))
    if not found:
        return None, None
    sign = -1 if found[1] in ("-", "(") or found[2] or found[5] else 1
    digits = _SPACED_GROUP.sub("", found[3])

    def read(digits: str) -> float | None:
        if not _WITH_POINT.fullmatch(digits):
            return None
        number = sign * float(digits.replace(",", ""))
        return float(f"{number / 100:.15g}") if found[4] == "%" else number

    return read(digits), read(digits.translate(_OTHER_MARKS))


def is_number(text: str) -> bool:
    return readings(text) != (None, None) or text.strip().lower().lstrip("+-") in ("inf", "infinity")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the mark that most cells need, or None if all can do with either."""
    lead = 0
    for cell in cells:
        if "," in cell or "." in cell:
            point, comma = readings(cell)
            lead += (comma is None) - (point is None)
            if abs(lead) > 20:
                break
    return "point" if lead > 0 else "comma" if lead < 0 else None


def values(column: Sequence[str], mark: str | None) -> Cells:
    """Give each cell its own type, so that a row means the same in any file."""
    with contextlib.suppress(ValueError):
        if mark != "comma":
            return _floats(column)
        if "." not in (joined := "\0".join(column)):
            return _floats(joined.replace(",", ".").split("\0", len(column) - 1))
    return each_distinct(lambda cell: _value(cell, mark), column)


def _floats(column: Sequence[str]) -> list[float]:
    try:
        return msgspec.convert(column, list[float], strict=False)  # five times as quick, for JSON's spellings
    except msgspec.ValidationError:
        return list(map(float, column))


def each_distinct(read: Callable[[Any], Any], column: Cells) -> Cells:
    return list(map({cell: read(cell) for cell in dict.fromkeys(column)}.__getitem__, column))


def _value(cell: str, mark: str | None) -> float | str | bool | None:
    text = cell.strip()
    if text in MISSING:
        return None
    if mark != "comma" or "." not in text:
        with contextlib.suppress(ValueError):
            return float(text.replace(",", ".") if mark == "comma" else text)
    point, comma = readings(text)
    if point is None and comma is None:
        return {"true": True, "false": False}.get(text.lower(), unicodedata.normalize("NFC", text))
    if point is None or comma is None or point == comma:
        return comma if point is None else point
    if mark is None:
        raise Ambiguous(cell, "--decimal point or --decimal comma")
    return point if mark == "point" else comma


def finite(column: Cells) -> Cells:
    """NaN and infinity are empty cells, as they would be in JSON."""
    return [None if type(cell) is float and not math.isfinite(cell) else cell for cell in column]


def maps(names: Sequence[str], columns: Sequence[Cells]) -> Iterable[Any]:
    """A map for each row, or without names a list."""
    rows = zip(*columns, strict=True)
    return map(dict, map(zip, itertools.repeat(names), rows)) if names else map(list, rows)


def unpacked(cell: Any) -> Any:
    """A list or a map, from the ways in which Python, NumPy, Spark and Hugging Face save one.

    >>> unpacked("[0.2 0.8]"), unpacked("{0: 0.2, 'b': 0.8}"), unpacked([{"label": "a", "score": 1}])
    ([0.2, 0.8], {'0': 0.2, 'b': 0.8}, {'a': 1})
    """
    match _parsed(cell) if isinstance(cell, str) and cell.endswith(("]", "}", ")")) else cell:
        case {"type": 1, "values": list(dense)}:
            return dense
        case {"type": 0, "size": int(size), "indices": list(at), "values": list(sparse)} if size <= _LONGEST_SPARSE:
            filled = dict(zip(map(str, at), sparse, strict=False))
            return [filled.get(str(position), 0.0) for position in range(size)]
        case [{"label": _, "score": _}, *_] as ranked if all(isinstance(entry, dict) for entry in ranked):
            return {str(entry.get("label")): entry.get("score") for entry in ranked}
        case found:
            return found


def _parsed(cell: str) -> Any:
    plain = _NUMPY_SCALAR.sub(r"\1", cell)
    with contextlib.suppress(ValueError):
        if row := _ROW_OF_NUMBERS.fullmatch(plain):
            return [float(number) for number in row[1].replace(",", " ").split()]
    for text in (cell, _BARE_KEY.sub(r'"\1"', plain.replace("'", '"'))):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(text)
    return cell


def text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def labels(column: Cells) -> Cells:
    return each_distinct(label, list(map(text, column)))


def label(cell: str) -> str | None:
    text = cell.strip()
    whole = _WHOLE_WITH_COMMA.fullmatch(text)
    try:
        return None if text in MISSING else class_name(whole[1] if whole else text)
    except BadMessage:
        return text  # the engine refuses it, with its line


def identifier(cell: str) -> str | int | None:
    """`7` and `7.0` are a number, and `007` stays as it is."""
    if cell.isascii() and cell.isdigit() and cell[0] != "0" and len(cell) < 16:  # the usual case, quickly
        return int(cell)
    text = cell.strip()
    whole = text[:1].isdigit() and _PLAIN_INTEGER.fullmatch(text)
    return int(whole[1]) if whole else text or None
