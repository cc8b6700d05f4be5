"""Apply a calibration: raw scores in, likelihood ratios out."""

import math

import numpy as np

from pipeline.arrays import Floats
from pipeline.priors.compiled import kernel, step

# A score's depth is log(top score / score). The link is linear between these depths and flat past the last.
KNOTS = np.array([0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0])
SEGMENTS = len(KNOTS) - 1
DEEPEST = math.exp(-KNOTS[-1])


@step
def _drop(depth: float, slopes: Floats) -> float:
    drop = 0.0
    for j in range(SEGMENTS):
        drop += slopes[j] * max(min(depth, KNOTS[j + 1]) - KNOTS[j], 0.0)
    return drop


@kernel
def likelihood_ratios(scores: Floats, slopes: Floats, scales: Floats, ratios: Floats) -> None:
    """Write r = f / p0, up to a factor per row, where f is the calibrated score and p0 the training prior."""
    for i in range(scores.shape[0]):
        top = 0.0
        for k in range(scores.shape[1]):
            top = max(top, scores[i, k])
        for k in range(scores.shape[1]):
            ratios[i, k] = scales[k]
            if scores[i, k] < top:
                ratios[i, k] *= math.exp(-_drop(-math.log(max(scores[i, k] / top, DEEPEST)), slopes))
