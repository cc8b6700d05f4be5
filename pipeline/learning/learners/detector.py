"""The adaptive learner's SVM for one class against the rest.

The two loops are compiled because with scipy in their place, daily retraining on Reuters takes a fifth longer.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import compiled
from priorflow.pipeline.learning.classifiers.linear import TINY, deal_folds, margins
from priorflow.pipeline.learning.encoders.sparse_rows import RowArrays, Rows, Singles, with_values
from priorflow.pipeline.learning.learners.svm import fit_svm

Flags = NDArray[np.bool_]

FOLDS = 4
SHARPNESS = 3.0  # turns margins into roughly the right log odds, which calibration then refines
_TOLERANCE = 0.1
_SMOOTHING = 4.0  # texts


class ClassModel(NamedTuple):
    """One column of a LinearClassifier."""

    weights: Singles
    emphasis: Singles | None


class Detector:
    """Learns one class from weighted rows, by squared hinge loss with the classes' costs half balanced.

    For text, each term is first stressed by |log(share of the class's texts that use it / share of the others')|^0.75
    and the row scaled back to length 1. That lets a few examples of a rare class pick out its key words.
    """

    def __init__(self, rows: Rows, members: Flags, text: bool) -> None:
        self.members = members
        self.rows, self._text = rows, text
        self._signs = np.where(members, 1.0, -1.0)
        self._duals = np.zeros(len(members))  # each fit starts from the last
        self._cost = 1.0 if text else 1 / (1 + np.square(rows.data, dtype=float).sum() / len(members))

    def fit(self, weights: Floats) -> ClassModel:
        rows, total = self.rows, weights.sum()
        share = (weights[self.members].sum() + 0.5) / (total + 1)
        costs = self._cost * weights / np.sqrt(2 * np.where(self.members, share, 1 - share))
        if not self._text:
            return ClassModel(_column(fit_svm(rows, self._signs, costs, True, _TOLERANCE, self._duals)), None)
        others, own = _count_term_uses(RowArrays.of(rows), self.members, weights)
        ratio = (own / share + _SMOOTHING) / (others / (1 - share) + _SMOOTHING)
        stress = np.where(own + others > 0, (np.abs(np.log(ratio)) + 0.05) ** 0.75, 0.0)
        stressed = with_values(rows, _stress(RowArrays.of(rows), stress, weights))
        solution = fit_svm(stressed, self._signs, costs, True, _TOLERANCE, self._duals)
        solution[:-1] *= stress
        return ClassModel(_column(solution), _column(stress**2))

    def margins(self, model: ClassModel) -> Floats:
        return margins(self.rows, *model)[:, 0]

    def held_out_margins(self, weights: Floats) -> Floats:
        """Each row's margin under a model that was not trained on it."""
        folds, result = deal_folds(self.members + 2 * (weights > 0), FOLDS), np.empty(len(weights))
        for fold in range(FOLDS):
            outside = np.flatnonzero(folds == fold)
            result[outside] = margins(self.rows[outside], *self.fit(weights * (folds != fold)))[:, 0]
        return result


def _column(values: Floats) -> Singles:
    return values.astype(np.float32)[:, None]


@compiled
def _count_term_uses(rows: RowArrays, members: Flags, weights: Floats) -> Floats:
    starts, columns, _, width = rows
    uses = np.zeros((2, width))
    for row in range(len(weights)):
        if weights[row]:
            side = 1 if members[row] else 0
            for place in range(starts[row], starts[row + 1]):
                uses[side, columns[place]] += weights[row]
    return uses


@compiled
def _stress(rows: RowArrays, stress: Floats, weights: Floats) -> Singles:
    starts, columns, values, _ = rows
    stressed = np.zeros_like(values)
    for row in range(len(weights)):
        if weights[row]:
            square = TINY
            for place in range(starts[row], starts[row + 1]):
                stressed[place] = values[place] * stress[columns[place]]
                square += stressed[place] ** 2
            scale = np.float32(1 / np.sqrt(square))
            for place in range(starts[row], starts[row + 1]):
                stressed[place] *= scale
    return stressed
