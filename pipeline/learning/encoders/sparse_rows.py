"""Sparse rows, the form in which text and features reach a linear model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import compiled

Singles = NDArray[np.float32]
Columns = NDArray[np.uint32]  # unsigned, which spares compiled code a test for negative indices


class Rows(NamedTuple):
    """Compressed sparse rows: row i is `columns` and `values` from starts[i] to starts[i + 1]."""

    starts: Ints
    columns: Columns
    values: Singles
    width: int

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def times(self, weights: Singles) -> Floats:
        """The product with a (width, outputs) matrix. No row's rounding depends on another row."""
        return _product(self.starts, self.columns, self.values, weights)

    def owners(self) -> Ints:
        """The row of each value."""
        return np.repeat(np.arange(self.height), np.diff(self.starts))

    def take(self, chosen: Ints) -> Rows:
        lengths = np.diff(self.starts)[chosen]
        starts = np.r_[0, np.cumsum(lengths)]
        places = np.arange(starts[-1]) + np.repeat(self.starts[chosen] - starts[:-1], lengths)
        return Rows(starts, self.columns[places], self.values[places], self.width)

    def beside(self, other: Rows) -> Rows:
        """These rows, with the other's columns added on the right."""
        order = np.argsort(np.r_[self.owners(), other.owners()], kind="stable")
        columns = np.r_[self.columns, other.columns + np.uint32(self.width)]
        values = np.r_[self.values, other.values]
        return Rows(self.starts + other.starts, columns[order], values[order], self.width + other.width)


def even_rows(columns: Ints, values: Floats, width: int) -> Rows:
    """Rows that all have the same number of values, from two (rows, values) arrays."""
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return Rows(starts, columns.astype(np.uint32).ravel(), values.astype(np.float32).ravel(), width)


def softmax(margins: Floats) -> Floats:
    return _softmax(np.ascontiguousarray(margins))


@compiled
def _product(starts: Ints, columns: Columns, values: Singles, weights: Singles) -> Floats:
    product = np.zeros((len(starts) - 1, weights.shape[1]))
    for row in range(len(product)):
        for place in range(starts[row], starts[row + 1]):
            column, value = columns[place], np.float64(values[place])
            for output in range(weights.shape[1]):
                product[row, output] += value * weights[column, output]
    return product


@compiled
def _softmax(margins: Floats) -> Floats:
    shares = np.empty_like(margins)
    for row in range(len(margins)):
        top, total = -np.inf, 0.0
        for column in range(margins.shape[1]):
            top = max(top, margins[row, column])
        for column in range(margins.shape[1]):
            shares[row, column] = np.exp(margins[row, column] - top)
            total += shares[row, column]
        for column in range(margins.shape[1]):
            shares[row, column] /= total
    return shares
