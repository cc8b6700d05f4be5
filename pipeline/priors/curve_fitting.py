"""Fit the calibrating function to a holdout, staying near the classifier's own scores where the holdout says little."""

from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.optimize import minimize

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.priors.curve import SEGMENTS, SMALLEST_SHARE, log_loss

# Precisions of the Gaussian priors on the parameters.
FIRST_SLOPE_PRECISION = 1.0  # its logarithm, about 0
BEND_PRECISION = 4.0  # the log ratio of neighbouring slopes
BIAS_PRECISION = 0.1
LOG_SLOPE_RANGE = (-6.0, 4.0)
LARGEST_BIAS = 30.0
CHANCE_GAIN = 2.0  # per parameter: the likelihood-ratio statistic that is put down to chance
SMALL_HOLDOUT = 300.0  # rows
SMALL_HOLDOUT_GAIN = 10.0  # more is asked of its biases, since one fitted by chance is large
SLOPES_IN_USE = 3  # most scores lie in the first segments

Loss = Callable[[Floats], tuple[float, Floats]]


def fit_curve(scores: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return the slopes and the biases.

    A fit replaces a simpler one only as far as the holdout proves it better: first slopes against the scores as
    they are, then biases, which move decisions, against slopes alone.
    """
    depths = -np.log(np.maximum(scores / scores.max(axis=1, keepdims=True), SMALLEST_SHARE))
    classes = scores.shape[1]
    loss = partial(_loss_and_gradient, depths=depths, labels=labels, weights=weights)
    as_they_are = np.zeros(SEGMENTS + classes)
    sloped, sloped_loss = _minimise(loss, as_they_are, largest_bias=0.0)
    biased, biased_loss = _minimise(loss, sloped, LARGEST_BIAS)
    point = _proven(loss(as_they_are)[0] - sloped_loss, CHANCE_GAIN * SLOPES_IN_USE) * sloped
    chance = CHANCE_GAIN * (classes - 1) + SMALL_HOLDOUT_GAIN * np.sqrt(classes - 1) * unproven(weights.sum())
    point += _proven(sloped_loss - biased_loss, chance) * (biased - point)
    return np.exp(point[:SEGMENTS]), point[SEGMENTS:]


def unproven(rows: float) -> float:
    """Return 1 for a calibration that rests on no holdout, and near 0 for one that rests on a large one."""
    return 1 / (1 + (rows / SMALL_HOLDOUT) ** 2)


def _proven(gain: float, chance: float) -> float:
    """Return the positive-part James-Stein factor for a gain in log likelihood."""
    return 1 - chance / max(2 * gain, chance)


def _minimise(loss: Loss, start: Floats, largest_bias: float) -> tuple[Floats, float]:
    bounds = [LOG_SLOPE_RANGE] * SEGMENTS + [(-largest_bias, largest_bias)] * (len(start) - SEGMENTS)
    result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200, "ftol": 1e-7})
    return result.x, result.fun


def _loss_and_gradient(point: Floats, depths: Floats, labels: Ints, weights: Floats) -> tuple[float, Floats]:
    """Return the negative log posterior of [log slopes, biases]."""
    classes = depths.shape[1]
    doubt = 1 / (weights.sum() + 2)  # one row's worth, so that a holdout without errors does not claim certainty
    slopes, biases = np.exp(point[:SEGMENTS]), point[SEGMENTS:]
    gradient = np.zeros_like(point)
    loss = log_loss(depths, labels, weights, doubt, np.concatenate([slopes, biases]), gradient, np.empty(classes))
    gradient[:SEGMENTS] *= slopes

    away = point.copy()
    away[1:SEGMENTS] -= point[: SEGMENTS - 1]
    pull = away * np.repeat([FIRST_SLOPE_PRECISION, BEND_PRECISION, BIAS_PRECISION], [1, SEGMENTS - 1, classes])
    gradient += pull
    gradient[: SEGMENTS - 1] -= pull[1:SEGMENTS]
    return loss + (pull * away).sum() / 2, gradient
