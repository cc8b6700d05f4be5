"""Sparse rows, the form in which text and features reach a linear model.

A row's values stay in the order in which they were encoded, since that order decides how its sums are rounded. Many of
scipy's elementwise methods sort them in place, so change values through `with_values`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import compiled

type Rows = sparse.csr_array  # of float32, with int32 indices
Singles = NDArray[np.float32]


class RowArrays(NamedTuple):
    """Rows as compiled code takes them: row i is `columns` and `values` from starts[i] to starts[i + 1]."""

    starts: NDArray[np.int32]
    columns: NDArray[np.uint32]  # unsigned, which spares a test for negative indices
    values: Singles
    width: int

    @classmethod
    def of(cls, rows: Rows) -> RowArrays:
        return cls(rows.indptr, np.asarray(rows.indices, np.int32).view(np.uint32), rows.data, rows.shape[1])


def from_table(columns: Ints, values: Floats, width: int) -> Rows:
    """Rows that all have the same number of values, from two (rows, values) arrays."""
    starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
    arrays = values.astype(np.float32).ravel(), columns.astype(np.int32).ravel(), starts
    return sparse.csr_array(arrays, (len(columns), width))


def with_values(rows: Rows, values: Singles | Floats) -> Rows:
    return sparse.csr_array((values, rows.indices, rows.indptr), rows.shape)


@compiled
def product(rows: RowArrays, weights: Singles) -> Floats:
    """Rows times a matrix, summed in double precision. No row's rounding depends on another row.

    scipy's `@` would need a double-precision copy of each stream's weights, and is slower on small batches.
    """
    starts, columns, values, _ = rows
    result = np.zeros((len(starts) - 1, weights.shape[1]))
    for row in range(len(result)):
        for place in range(starts[row], starts[row + 1]):
            column, value = columns[place], np.float64(values[place])
            for output in range(weights.shape[1]):
                result[row, output] += value * weights[column, output]
    return result
