"""A column with few distinct values."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from priorflow.pipeline.arrays import Ints, objects


@dataclass(frozen=True, slots=True)
class Coded[Value: Hashable]:
    """Row n holds `values[codes[n]]`. No value is listed twice, though some may be in no row.

    >>> column = Coded.of(["a", "b", "a"])
    >>> [(value, rows.tolist()) for value, rows in column.groups()]
    [('a', [0, 2]), ('b', [1])]
    """

    values: list[Value]
    codes: Ints

    @staticmethod
    def of[Item: Hashable](column: Sequence[Item]) -> Coded[Item]:
        if column and column[0] == column[-1] and column.count(column[0]) == len(column):
            return Coded([column[0]], np.zeros(len(column), np.int64))
        numbers: defaultdict[Item, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, column), np.int64, len(column))
        return Coded(list(numbers), codes)

    @staticmethod
    def joined[Item: Hashable](parts: Sequence[Coded[Item]]) -> Coded[Item]:
        firsts = itertools.accumulate((len(part.values) for part in parts), initial=0)
        codes = np.concatenate([part.codes + first for part, first in zip(parts, firsts, strict=False)])
        return Coded.of([*part.values for part in parts]).take(codes)

    def __getitem__(self, row: int) -> Value:
        return self.values[int(self.codes[row])]

    def take(self, rows: Ints) -> Coded[Value]:
        return Coded(self.values, self.codes[rows])

    def compacted(self) -> Coded[Value]:
        """The same rows, without the values that none of them holds."""
        if len(self.values) == 1 and len(self.codes):
            return self
        used = np.bincount(self.codes, minlength=len(self.values)) > 0
        return Coded(list(itertools.compress(self.values, used.tolist())), (used.cumsum() - 1)[self.codes])

    def tolist(self) -> list[Value]:
        column: list[Value] = objects(self.values)[self.codes].tolist()
        return column

    def groups(self) -> Iterator[tuple[Value, Ints]]:
        """Each value that occurs, with its rows in order."""
        order = self.codes.astype(np.min_scalar_type(len(self.values))).argsort(kind="stable")  # small types by radix
        ends = np.bincount(self.codes).cumsum().tolist()
        for value, start, end in zip(self.values, [0, *ends], ends, strict=False):
            if start < end:
                yield value, order[start:end]
