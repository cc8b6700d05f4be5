"""A table's dates and times, as Unix seconds. Without an offset they are UTC.

The order of day and month is settled here for a whole column: dateutil and DuckDB would guess, and not say.
"""

import functools
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

lazy from dateutil import parser

from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.pipeline.messages.spelling import MILLISECONDS_FROM, unix_seconds
from priorflow.producers.choices import DAY
from priorflow.producers.files.cells import MISSING, Ambiguous, readings

_NUMERIC_DATE = re.compile(r"(\d{4}|\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d.])[T,\s]*(.{0,40})")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,4}(?:st|nd|rd|th)?"
_WORDED_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}[ ./-]+{_MONTH}|{_MONTH}[ /-]+{_DAY})[ ,/-]+\d.{{0,40}}", re.IGNORECASE
)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d")
_CLOCK = re.compile(r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?", re.IGNORECASE)
_SPREADSHEET_DAYS = 20_000, 80_000  # 1954 to 2119
_SPREADSHEET_DAY_OF_1970 = 25_569


def is_date(cell: str) -> bool:
    numeric = _NUMERIC_DATE.fullmatch(cell.strip())
    if not numeric:
        return bool(_WORDED_DATE.fullmatch(cell.strip()))
    # A version such as 1.2.10 is no date, and nor is a sentence that starts with one.
    has_year = 4 in (len(numeric[1]), len(numeric[4])) or len(numeric[4]) == 2 == len(numeric[3]) or numeric[2] == "/"
    return has_year and (not numeric[5] or bool(_CLOCK.match(numeric[5])))


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell.strip()))


def reader(name: str, sample: Sequence[Any], order: str | None) -> tuple[Callable[[str], Any], str | None]:
    """Return the way to read a column that starts with these values, and a note for the user if that is a choice."""
    numbers = [value for value in sample if isinstance(value, int | float)]
    if not numbers or len(numbers) < len(sample):
        return functools.partial(_seconds, order), None
    low, high = _SPREADSHEET_DAYS
    if all(low < n < high for n in numbers) and (re.search("date|stamp", name.lower()) or any(n % 1 for n in numbers)):
        return _from_spreadsheet_day, "as a spreadsheet's day numbers"
    if all(_COMPACT_DATE.fullmatch(f"{number:.15g}") or number > MILLISECONDS_FROM for number in numbers):
        return lambda cell: _seconds(order, re.sub(r"[.,]0+$", "", cell)), None
    return _count, None


def _count(cell: str) -> float | str | None:
    """Of seconds or smaller units, which the engine tells apart."""
    try:
        return None if cell.strip() in MISSING else float(cell)
    except ValueError:
        return next((number for number in reversed(readings(cell)) if number is not None), cell)


def _from_spreadsheet_day(cell: str) -> float | str | None:
    day = _count(cell)
    return round((day - _SPREADSHEET_DAY_OF_1970) * DAY, 3) if isinstance(day, float) else day


def date_order(sample: Sequence[Any]) -> str | None:
    """Return the one order of day, month and year that fits most of the sample."""
    found = (_NUMERIC_DATE.fullmatch(cell.strip()) for cell in sample if isinstance(cell, str))
    dates = {match.group(1, 2, 3, 4) for match in found if match and len(match[1]) < 4}
    if not dates:
        return None
    marks = {date[1] for date in dates}
    orders = ["dmy"] if marks == {"."} else ["dmy", "mdy", "ymd"] if marks == {"-"} else ["dmy", "mdy"]
    fits = {order: sum(_midnight(a, b, c, order) is not None for a, _, b, c in dates) for order in orders}
    best = [order for order in orders if fits[order] == max(fits.values())]
    return best[0] if len(best) == 1 else None


def _seconds(order: str | None, cell: str) -> float | str | None:
    """What cannot be read is passed on, for the engine to refuse with its line."""
    text = cell.strip()
    if text[4:5] == "-" or text.isdigit():
        try:
            return unix_seconds(text)
        except BadMessage:
            pass
    if found := _NUMERIC_DATE.fullmatch(text):
        if order is None and len(found[1]) < 4:
            raise Ambiguous(cell, "--date-order dmy or --date-order mdy")
        midnight = _midnight(found[1], found[3], found[4], "ymd" if len(found[1]) == 4 else order)
        clock = _seconds_into_day(found[5])
        return text if midnight is None or clock is None else midnight + clock
    return (_parsed(text) or text) if _WORDED_DATE.fullmatch(text) else _count(text)


@functools.lru_cache(maxsize=4096)
def _midnight(first: str, second: str, third: str, order: str) -> float | None:
    parts = dict(zip(order, (first, second, third), strict=True))
    form = "%Y %m %d %z" if len(parts["y"]) == 4 else "%y %m %d %z"
    try:
        return datetime.strptime("{y:0>2} {m} {d} Z".format_map(parts), form).timestamp()
    except ValueError:
        return None


@functools.lru_cache(maxsize=DAY)
def _seconds_into_day(clock: str) -> float | None:
    try:
        return unix_seconds(f"1970-01-01 {clock.removesuffix('UTC')}")
    except BadMessage:
        return _parsed(f"1970-01-01 {clock}") if _CLOCK.match(clock) else None


def _parsed(text: str) -> float | None:
    def offset(name: str | None, seconds: int | None) -> int:
        if name and seconds is None:
            raise ValueError(name)  # EST and its like mean different things in different countries
        return seconds or 0

    try:
        # dateutil takes GMT+1 to be west of Greenwich, as POSIX does; people mean east.
        moment = parser.parse(re.sub(r"(?:GMT|UTC)(?=[-+])", "", text), default=datetime.min, tzinfos=offset)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment.year > 1 else None
    except ValueError, ArithmeticError:
        return None
