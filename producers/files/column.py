"""One column of a table, and what its first cells show it to hold."""

import re
import reprlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from priorflow.producers.files import cells, times
from priorflow.producers.files.cells import Cells

_LOOKED_AT = 500  # rows


@dataclass(eq=False)
class Column:
    number: int  # from 0
    name: str
    sample: Cells
    as_text: bool  # every cell is a string, whatever it holds

    def __str__(self) -> str:
        return reprlib.repr(self.name) if self.name else f"column {self.number + 1}"

    @cached_property
    def key(self) -> str:
        return key_of(self.name)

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
    def classes(self) -> list[str]:
        """Its different values, spelt as labels."""
        return list(filter(None, dict.fromkeys(map(cells.label, dict.fromkeys(map(cells.text, self.sample))))))

    @cached_property
    def kind(self) -> str:
        """What most cells hold: number, date, clock, packed (a list or a map), prose or word; or else empty."""
        kind = Counter(map(_kind, self.values[:20])).most_common(1)[0][0] if self.values else "empty"
        repetitive = len(set(map(str, self.values))) <= len(self.values) / 2
        return "word" if kind == "prose" and repetitive else kind

    @cached_property
    def holds_shares(self) -> bool:
        return self.kind == "number" and sum(map(is_share, self.values)) > len(self.values) / 2

    @cached_property
    def holds_fractions(self) -> bool:
        return self.kind == "number" and any(isinstance(value, float) and value % 1 for value in self.values)


def key_of(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def is_share(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1.001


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
