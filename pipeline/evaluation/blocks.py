"""Scores over consecutive stretches of a stream, and how far a difference between two methods can be trusted."""

from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats

MAX_BLOCKS = 1_024
# Stretches -> the 97.5% point of Student's t with one degree of freedom fewer. The last may be as few as 100.
_CRITICAL_VALUES = {10: 2.262, 30: 2.045, 100: 1.984, MAX_BLOCKS: 1.984}
FEWEST_ROWS = 100


class Gain(NamedTuple):
    value: float
    margin: float  # half the width of the 95% interval
    noise: float = np.inf  # the same from the shortest stretches: it allows for chance in these rows, not for episodes


class Blocks:
    """Each method's score is a ratio of sums over rows, as accuracy and F1 both are. Memory is constant."""

    def __init__(self, methods: int) -> None:
        self.rows = 0
        self._width = 1
        self._sums = np.zeros((MAX_BLOCKS, methods, 2))

    def add(self, terms: Floats) -> None:
        """`terms` is (row, method, [numerator, denominator])."""
        while self.rows + len(terms) > MAX_BLOCKS * self._width:
            merged = self._sums[0::2] + self._sums[1::2]
            self._sums = np.concatenate([merged, np.zeros_like(merged)])
            self._width *= 2
        blocks, starts = np.unique((self.rows + np.arange(len(terms))) // self._width, return_index=True)
        self._sums[blocks] += np.add.reduceat(terms, starts)
        self.rows += len(terms)

    def stretches(self, count: int) -> tuple[Floats, Floats]:
        """Cut the rows into `count` stretches. Return each one's last row and its sums."""
        used = -(-self.rows // self._width)
        edges = np.unique(np.linspace(0, used, count + 1).astype(int))
        return np.minimum(edges[1:] * self._width, self.rows).astype(float), np.add.reduceat(self._sums, edges[:-1])

    def gain(self, method: int, over: int) -> Gain:
        """The difference of two scores, with an interval by the method of batch means.

        Neighbouring rows tend to be right or wrong together, so rows are no independent evidence, but long stretches
        nearly are. A score A / B is linearised: stretch i adds (a_i - b_i A / B) / B to its error. The interval is the
        widest of those from 10, 30, 100 and up to 1,024 stretches.
        """
        numerators, denominators = self._sums.sum(axis=0).T
        denominators = np.maximum(denominators, 1)
        scores = numerators / denominators
        value = float(scores[method] - scores[over])
        if self.rows < FEWEST_ROWS:
            return Gain(value, np.inf)
        margins = []
        for count, critical in _CRITICAL_VALUES.items():
            sums = self.stretches(count)[1]
            errors = (sums[..., 0] - scores * sums[..., 1]) / denominators
            margins.append(critical * np.sqrt(len(sums)) * np.std(errors[:, method] - errors[:, over], ddof=1))
        return Gain(value, float(max(margins)), float(margins[-1]))
