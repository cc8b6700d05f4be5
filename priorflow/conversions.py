"""Turn what a notebook holds into the arrays that trackers take."""

import re
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.spelling import class_name, unix_seconds

Classes = NDArray[Any]

_AROUND_CLASS = re.compile(r"^(p|prob\w*?|scores?)[_ .:-]|[_ .:-](p|prob\w*|scores?)$", re.IGNORECASE)
_PLAIN_SECONDS = 1e10  # smaller numbers are seconds for certain, and need no look one by one


def as_floats(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise PriorflowError(f"The {what} must be an array of numbers, not {reprlib.repr(values)}.") from error


def as_classes(classes: ArrayLike | None, count: int) -> Classes:
    names = np.arange(count) if classes is None else np.array(classes)
    if names.shape != (count,) or len({class_name(name) for name in names.tolist()} - {None}) < count:
        raise PriorflowError(f"The classes are {reprlib.repr(classes)}. Give {count} different names, in column order.")
    return names


def named_shares(prior: Any, classes: ArrayLike | None) -> Any:
    """Turn a pandas Series, such as `y.value_counts()`, into a dict. Its order need not be that of the columns."""
    if not hasattr(prior, "to_dict"):
        return prior
    shares = prior.to_dict()
    if classes is not None:
        return shares if shares.keys() <= set(np.ravel(classes).tolist()) else prior
    if list(shares) != sorted(shares):
        raise PriorflowError(
            f"The training prior has the order {reprlib.repr(list(shares))}, which may not be that of the scores' "
            "columns. Name the columns with `classes`."
        )
    return shares


def as_scores(scores: ArrayLike, classes: Classes) -> Floats:
    """Columns that are named after the classes may be in any order."""
    values, named = as_floats(scores, "scores"), named_columns(scores, classes)
    if sorted(named) == list(range(len(classes))):
        return values[..., np.argsort(named)]
    if any(own not in (-1, column) for column, own in enumerate(named)) and len(named) == len(classes):
        raise PriorflowError(
            f"Only some of the columns {reprlib.repr(_headers(scores))} are named after the classes "
            f"{reprlib.repr(classes.tolist())}, and not in their order. Name each after its class."
        )
    return values


def named_columns(scores: ArrayLike, classes: Classes) -> list[int]:
    """For each column that has a name, the class that `fraud` or `p_fraud` stands for, or -1."""
    if not (headers := [class_name(header) or "" for header in _headers(scores)]):
        return []
    exact = {str(class_name(name)): number for number, name in enumerate(classes.tolist())}
    known = {name.lower(): number for name, number in exact.items()} | exact
    spellings = ((header, _AROUND_CLASS.sub("", header), _AROUND_CLASS.sub("", header).lower()) for header in headers)
    return [next((known[name] for name in names if name in known), -1) for names in spellings]


def as_labels(labels: ArrayLike) -> NDArray[Any]:
    values = np.ravel(labels)
    if values.dtype.kind in "Of":
        for row, value in enumerate(values.tolist()):
            if (
                value is None or not isinstance(same := value == value, bool | np.bool) or not same
            ):  # NaN, or pandas' NA
                raise PriorflowError(f"The label of row {row} is missing ({value}). Leave out rows that have no label.")
    return values


def _headers(scores: Any) -> list[Any]:
    """Of an Arrow table, a data frame, or one row as a pandas Series."""
    if isinstance(scores, np.ndarray | list | tuple):
        return []
    if (headers := getattr(scores, "column_names", getattr(scores, "columns", None))) is not None:
        return list(headers)
    return [name for name in getattr(scores, "keys", tuple)() if isinstance(name, str)]


def as_columns(labels: ArrayLike, classes: Classes) -> Ints:
    """Find each label's column. As on the wire, 1, "1" and 1.0 are one class."""
    known = {class_name(name): column for column, name in enumerate(classes.tolist())}
    values = as_labels(labels).tolist()
    columns = {value: known.get(class_name(value), -1) for value in dict.fromkeys(values)}
    for value, column in columns.items():
        if column < 0:
            raise PriorflowError(
                f"The label {reprlib.repr(value)} is not one of the classes {reprlib.repr(classes.tolist())}. "
                "Name the scores' columns with `classes`."
            )
    return np.array([columns[value] for value in values], np.int64)


def as_seconds(times: ArrayLike | None, rows: int) -> Floats:
    """Read datetimes, ISO 8601 text, or Unix times; one for all rows, or one each. NaN is no time."""
    seconds = np.empty(rows)
    if times is None:
        seconds.fill(np.nan)
        return seconds
    values = np.asarray(times).ravel()
    if len(values) not in (1, rows):
        raise PriorflowError(f"There are {len(values)} times for {rows} rows. Give one for each row.")
    if values.dtype.kind == "M":
        seconds[:] = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif values.dtype.kind in "iuf" and len(values) > 1 and not (np.abs(values) >= _PLAIN_SECONDS).any():
        seconds[:] = values
    else:
        seconds[:] = [_seconds(value) for value in values.tolist()]
    return seconds


def _seconds(value: object) -> float:
    if value is None or value != value:  # NaN or NaT
        return np.nan
    return unix_seconds(value if isinstance(value, int | float) else str(value))
