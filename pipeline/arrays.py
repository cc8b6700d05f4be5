"""Names for the array types that pass between modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Objects = NDArray[Any]


def objects(values: Sequence[object]) -> Objects:
    """One element for each value, even where the values are lists."""
    return np.fromiter(values, object, len(values))
