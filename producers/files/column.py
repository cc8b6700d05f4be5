"""One column of a table, and what its first cells show it to hold."""

import reprlib
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from priorflow.pipeline.errors import PriorflowError
from priorflow.producers.files import cells, names, times
from priorflow.producers.files.cells import Cells

FEWEST_ROWS = 30  # for a pattern in them to be more than chance
_LOOKED_AT = 500  # rows
_EVERYDAY_WORDS = {"p", "score", "scores", "conf", "hat"}  # as in credit_score


class Unclear(PriorflowError):
    def __init__(self, doubt: str, options: Sequence[str]) -> None:
        super().__init__(f"{doubt}; add {' or '.join(options[:5])}")


@dataclass(eq=False)
class Column:
    number: int  # from 0
    name: str
    sample: Cells
    as_text: bool  # every cell is a string, whatever it holds

    def __post_init__(self) -> None:
        self.key, self.words, self.part = (
            names.key_of(self.name),
            names.words_of(self.name),
            names.part_named(self.name),
        )
        if self.part in ("scores", "prediction") and all(isinstance(cell, str | None) for cell in self.sample):
            self.as_text, self.sample = True, list(map(cells.text, self.sample))  # JSON's numbers in quotes

    def __str__(self) -> str:
        return reprlib.repr(self.name) if self.name else f"column {self.number + 1}"

    @cached_property
    def mark(self) -> str | None:
        return cells.decimal_mark(dict.fromkeys(self.sample)) if self.as_text else None

    @cached_property
    def first(self) -> Cells:
        """Only their kind counts, so either decimal mark will do."""
        first = self.sample[:_LOOKED_AT]
        return cells.values(first, self.mark or "point") if self.as_text else first

    @cached_property
    def values(self) -> list[Any]:
        return [value for value in self.first if value is not None and value == value]

    @cached_property
    def labels(self) -> Cells:
        return cells.labels(self.sample)

    @cached_property
    def classes(self) -> list[str]:
        return list(filter(None, dict.fromkeys(self.labels)))

    @cached_property
    def kind(self) -> str:
        """What most cells hold: number, date, clock, packed (a list or a map), prose or word; or else empty."""
        kind = Counter(map(_kind, self.values[:20])).most_common(1)[0][0] if self.values else "empty"
        repetitive = len(set(map(str, self.values))) <= len(self.values) / 2
        return "word" if kind == "prose" and repetitive else kind

    @cached_property
    def holds_shares(self) -> bool:
        numbers = [*_numbers_in(value) for value in self.values[:100]] if self.kind in ("number", "packed") else []
        return sum(map(is_share, numbers)) > 0.9 * len(numbers)

    @cached_property
    def holds_fractions(self) -> bool:
        return self.kind == "number" and any(isinstance(value, float) and value % 1 for value in self.values)

    @property
    def is_unique(self) -> bool:
        return len(set(map(str, self.first))) == len(self.first)

    @property
    def is_output(self) -> bool:
        """Whether it is named as a classifier's score or prediction."""
        telling = self.words & (names.PROBABILITY | names.PREDICTION) - _EVERYDAY_WORDS or {"y", "hat"} <= self.words
        shares = self.holds_shares and (self.holds_fractions or self.kind == "packed")
        return bool(telling) or (self.part == "scores" and shares)

    @property
    def could_be_label(self) -> bool:
        return not self.holds_fractions and len(self.classes) <= max(len(self.sample) / 2, 10)

    @property
    def is_prediction(self) -> bool:
        return self.part == "prediction" and self.is_output and self.could_be_label

    def mirrors(self, other: Column) -> bool:
        """Whether the two are one thing, spelt in two ways."""
        return len(set(zip(self.labels, other.labels, strict=True))) == len({*self.labels}) == len({*other.labels})


def option(part: str, *columns: Column) -> str:
    """The option that gives them this part, as a shell takes it."""
    spelt = [column.name if column.name and "," not in column.name else str(column.number + 1) for column in columns]
    return f"--{part}-field {shlex.quote(','.join(spelt))}"


def is_share(value: Any) -> bool:
    return isinstance(value, int | float) and -cells.ROUNDING <= value <= 1 + cells.ROUNDING


def _numbers_in(value: Any) -> list[Any]:
    found = cells.unpacked(value)
    if isinstance(found, dict):
        return list(found.values())
    return found if isinstance(found, list) else [] if isinstance(found, str) else [found]


def _kind(value: Any) -> str:
    if isinstance(cells.unpacked(value), list | dict):
        return "packed"
    if not isinstance(value, str):
        return "word" if isinstance(value, bool) else "number"
    if times.is_date(value):
        return "date"
    if times.is_clock(value):
        return "clock"
    return "prose" if len(value.split()) > 3 or len(value.encode()) > 40 else "word"
