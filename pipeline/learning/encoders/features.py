"""Features, as lists or maps of numbers, booleans, categories and empty cells, as sparse rows."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
lazy from scipy import sparse

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.encoders.sparse_rows import Rows, from_table
from priorflow.pipeline.learning.encoders.text import MANY_EXAMPLES, TextEncoder
from priorflow.pipeline.learning.encoders.tokens import find_terms
from priorflow.pipeline.messages.wire import Cell, Input

MOST_NAMES = 512  # of maps, unless one example alone has more
PROSE_LENGTH = 4.0  # of a row's free text, so that it weighs as much as several standard scores
_HUGE = 1e100  # its square is finite
_FARTHEST = 10.0  # standard deviations

Table = Sequence[Sequence[Cell]]


class FeatureEncoder(msgspec.Struct, frozen=True, dict=True, tag="features"):
    """Each cell fills one column: its field's standard score, its field's "empty" flag, or its category's flag.

    With F fields, the scores are columns 0 to F, the "empty" flags F to 2F, and the categories follow.
    Fields of free text also fill the last columns, with the TF-IDF of their words.
    """

    names: tuple[str, ...] | None  # None for lists
    centres: tuple[float, ...]
    spreads: tuple[float, ...]
    categories: tuple[tuple[int, str], ...]  # field and value
    prose_fields: tuple[int, ...] = ()
    prose: TextEncoder | None = None

    @classmethod
    def fit(cls, inputs: Sequence[Any], most: int) -> tuple[FeatureEncoder, Rows]:
        names = None
        if isinstance(inputs[0], dict):
            users = Counter(name for cells in inputs for name in cells)
            names = tuple(sorted(name for name, _ in users.most_common(max(MOST_NAMES, *map(len, inputs)))))
        table = _table(inputs, names)
        numbers, words = _numbers_and_words(table)
        scales = [_centre_and_spread(field[~np.isnan(field)]) for field in numbers.T]
        counts = Counter((field, word) for field, column in words.items() for word in column if word)
        fewest = 2 if len(inputs) >= MANY_EXAMPLES else 1
        categories = sorted(category for category, count in counts.most_common(most) if count >= fewest)
        centres, spreads = tuple(centre for centre, _ in scales), tuple(spread for _, spread in scales)
        prose_fields = tuple(field for field, column in words.items() if _is_prose(column))
        prose = TextEncoder.fit(_prose(table, prose_fields), False, most)[0] if prose_fields else None
        encoder = cls(names, centres, spreads, tuple(categories), prose_fields, prose)
        return encoder, encoder._rows(table, numbers, words)

    def check(self, input: Input) -> None:
        check_shape(input, len(self.centres) if self.names is None else "map")
        if self.names and not any(name in input for name in self.names):
            raise PriorflowError(f"the message has none of the model's features, {reprlib.repr(self.names)}")

    def encode(self, inputs: Sequence[Any]) -> Rows:
        table = _table(inputs, self.names)
        return self._rows(table, *_numbers_and_words(table))

    @cached_property
    def _category_columns(self) -> dict[tuple[int, str], int]:
        return {category: column for column, category in enumerate(self.categories, 2 * len(self.centres))}

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        return np.array(self.centres), np.array(self.spreads)

    def _rows(self, table: Table, numbers: Floats, words: dict[int, list[str]]) -> Rows:
        centres, spreads = self._scales
        fields, empty = len(centres), np.isnan(numbers)
        values = np.where(empty, 1.0, np.clip((numbers - centres) / spreads, -_FARTHEST, _FARTHEST))
        columns = np.arange(fields) + fields * empty
        known = self._category_columns
        for field, column in words.items():  # a category never seen counts as an empty cell
            found = np.array([known.get((field, word), 0) for word in column])
            columns[:, field] = np.where(found, found, columns[:, field])
        rows = from_table(columns, values, 2 * fields + len(self.categories))
        if self.prose is None:
            return rows
        terms = self.prose.encode(_prose(table, self.prose_fields))
        return sparse.hstack([rows, terms * np.float32(PROSE_LENGTH)])


def shape_of(input: Input) -> str | int:
    """What inputs must share to go into one model: "text", "map", or the length of a list."""
    return "text" if isinstance(input, str) else "map" if isinstance(input, dict) else len(input)


def check_shape(input: Input, shape: str | int) -> None:
    if shape_of(input) != shape:
        raise PriorflowError(f"the message has {_describe(shape_of(input))}, but the model takes {_describe(shape)}")


def _describe(shape: str | int) -> str:
    return {"text": "text", "map": "named features"}.get(str(shape), f"a list of {shape} features")


def _table(inputs: Sequence[Any], names: Sequence[str] | None) -> Table:
    return inputs if names is None else [list(map(cells.get, names)) for cells in inputs]


def _numbers_and_words(table: Table) -> tuple[Floats, dict[int, list[str]]]:
    """Return the numbers, NaN where a cell holds none, and the words of each field that has any."""
    words = {}
    try:
        numbers = np.array(table, float)
    except ValueError:
        numbers = np.empty((len(table), len(table[0])))
        for field, column in enumerate(zip(*table, strict=True)):
            try:
                numbers[:, field] = np.array(column, float)
            except ValueError:
                read = {cell: _read_cell(cell) for cell in dict.fromkeys(column)}
                numbers[:, field] = [read[cell][0] for cell in column]
                words[field] = [read[cell][1] for cell in column]
    return np.clip(numbers, -_HUGE, _HUGE), words


def _read_cell(cell: Cell) -> tuple[float, str]:
    try:
        return (np.nan if cell is None else float(cell)), ""
    except ValueError:
        word = str(cell).strip().casefold()[:100]
        return (float(word == "true"), "") if word in ("true", "false") else (np.nan, word)


def _is_prose(column: Sequence[str]) -> bool:
    """Whether a field's cells seldom repeat, and have several words."""
    cells = [cell for cell in column if cell][:1000]
    return 2 * len(set(cells)) > len(cells) > 0 and len(find_terms(cells, rich=False).hashes) >= 2 * len(cells)


def _prose(table: Table, fields: Sequence[int]) -> list[str]:
    return [" ".join(cell for field in fields if isinstance(cell := cells[field], str)) for cells in table]


def _centre_and_spread(numbers: Floats) -> tuple[float, float]:
    """The mean and standard deviation with the outer 1% drawn in, so that one wild value cannot flatten the rest."""
    if not len(numbers):
        return 0.0, 1.0
    ordered, outer = np.sort(numbers), (len(numbers) + 80) // 100
    low, high = ordered[outer], ordered[-1 - outer]
    usual = np.clip(numbers, low, high) if low < high else numbers
    return float(usual.mean()), float(usual.std()) if np.ptp(usual) > 1 / _HUGE else 1.0
