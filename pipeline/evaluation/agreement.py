"""Whether a classifier's scores rise with the true class at all, whatever their calibration."""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints


class Agreement:
    """The correlation of each class's score with that class being the truth, pooled over the classes."""

    def __init__(self, classes: int) -> None:
        self._counts, self._scores = np.zeros(classes), np.zeros(classes)
        self._squares = self._of_truth = 0.0

    def add(self, scores: Floats, truth: Ints) -> None:
        self._counts += np.bincount(truth, minlength=len(self._counts))
        self._scores += scores.sum(axis=0)
        self._squares += float(np.square(scores).sum())
        self._of_truth += float(scores[np.arange(len(truth)), truth].sum())

    @property
    def standard_errors(self) -> float:
        """How far it is above chance. NaN where the truth is of one class, since any scores fit that."""
        if np.count_nonzero(self._counts) < 2:
            return math.nan
        rows = float(self._counts.sum())
        shares, means = self._counts / rows, self._scores / rows
        variances = float((self._squares / rows - means @ means) * (1 - shares @ shares))
        covariance = self._of_truth / rows - means @ shares
        return float(covariance * math.sqrt(rows / max(variances, 1e-18)))
