"""How the many spellings of a class, a stream or a time become one."""

import re
import reprlib
import unicodedata
from collections.abc import Sequence
from datetime import datetime

from priorflow.pipeline.limits import MAX_CLASSES, MAX_NAME_LENGTH
from priorflow.pipeline.messages.refusals import BadMessage

DEFAULT_STREAM = "default"
MILLISECONDS_FROM = 1e11  # as seconds the year 5138; as milliseconds, 1973

_EPOCH = datetime(1970, 1, 1)
_EARLIEST_SECONDS = -1e10
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


def stream_name(value: str | int | None) -> str:
    name = DEFAULT_STREAM if value is None or value == "" else str(value)
    if len(name) > MAX_NAME_LENGTH:
        raise BadMessage("limit", f"the stream {reprlib.repr(name)} is over {MAX_NAME_LENGTH} characters")
    return name


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise BadMessage("limit", f"{count:,} classes are more than the limit of {MAX_CLASSES:,}")


def class_name(value: str | float | bool | None) -> str | None:
    """Give each class one name, however it is spelt.

    >>> [class_name(value) for value in (1, "1", 1.0, "1.0", True, "TRUE", " ")]
    ['1', '1', '1', '1', 'true', 'true', None]
    """
    name = "" if value is None else unicodedata.normalize("NFC", str(value).strip())
    if len(name) > MAX_NAME_LENGTH:
        raise BadMessage("limit", f"the class {reprlib.repr(name)} is longer than {MAX_NAME_LENGTH} characters")
    if name.lower() in ("true", "false"):
        return name.lower()
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name or None


def class_names(spellings: Sequence[str]) -> tuple[str, ...]:
    """Name the classes of one classifier."""
    check_class_count(len(spellings))
    names = tuple(filter(None, map(class_name, spellings)))
    if len(set(names)) < len(spellings):
        raise BadMessage("class", f"the classes {reprlib.repr(list(spellings))} include an empty or a repeated name")
    return names


def unix_seconds(value: str | float) -> float:
    """Read ISO 8601 (UTC unless it has an offset), its bare digits, or Unix time in any unit from s to ns.

    >>> unix_seconds("2026-03-01T02:10:00Z"), unix_seconds(20260301021000), unix_seconds(1772331000000000)
    (1772331000.0, 1772331000.0, 1772331000.0)
    """
    try:
        if isinstance(value, str) and (":" in value or len(value) <= 8 or not value.replace(".", "", 1).isdigit()):
            moment = datetime.fromisoformat(value.strip())
            return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()
        seconds = float(value)
        if 19e10 <= seconds < 21e10 or 19e12 <= seconds < 21e12:  # as milliseconds, 1976 or the 27th century
            digits = str(int(seconds))
            return unix_seconds(f"{digits[:8]}T{digits[8:]}")
        seconds /= next((unit for unit in (1, 1e3, 1e6) if seconds < unit * MILLISECONDS_FROM), 1e9)
        if _EARLIEST_SECONDS < seconds < MILLISECONDS_FROM:
            return seconds
    except ValueError, OverflowError, BadMessage:
        pass
    raise BadMessage("time", f"the time {reprlib.repr(value)} is not ISO 8601 or a Unix time")
