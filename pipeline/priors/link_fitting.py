"""Fit the calibrating function to a holdout, staying near the classifier's own scores where the holdout says little."""

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.priors.link import SEGMENTS, SMALLEST_SHARE, log_loss

# Precisions of the Gaussian priors on the parameters.
FIRST_SLOPE_PRECISION = 1.0  # its logarithm, about 0
BEND_PRECISION = 4.0  # the log ratio of neighbouring slopes
BIAS_PRECISION = 0.1
LOG_SLOPE_RANGE = (-6.0, 4.0)
LARGEST_BIAS = 20.0
CHANCE_GAIN = 2.0  # per free bias: the likelihood-ratio statistic that is put down to chance


def fit_link(scores: Floats, labels: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Return the slopes and the biases.

    Biases move decisions, so they are kept only as far as the holdout proves them: the fit with biases is
    shrunk toward the fit without by the positive-part James-Stein factor.
    """
    depths = -np.log(np.maximum(scores / scores.max(axis=1, keepdims=True), SMALLEST_SHARE))
    classes = scores.shape[1]
    plain, plain_loss = _minimise(depths, labels, weights, np.zeros(SEGMENTS + classes), largest_bias=0.0)
    biased, biased_loss = _minimise(depths, labels, weights, plain, LARGEST_BIAS)
    chance = CHANCE_GAIN * (classes - 1)
    kept = 1 - chance / max(2 * (plain_loss - biased_loss), chance)
    point = plain + kept * (biased - plain)
    return np.exp(point[:SEGMENTS]), point[SEGMENTS:]


def _minimise(
    depths: Floats, labels: Ints, weights: Floats, start: Floats, largest_bias: float
) -> tuple[Floats, float]:
    """Find the most probable [log slopes, biases]; return them with their loss."""
    from scipy.optimize import minimize  # slow to import, and not needed to predict

    classes = depths.shape[1]
    doubt = 1 / (weights.sum() + 2)  # one row's worth, so that a holdout without errors does not claim certainty
    precisions = np.r_[FIRST_SLOPE_PRECISION, np.full(SEGMENTS - 1, BEND_PRECISION), np.full(classes, BIAS_PRECISION)]

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        slopes, biases = np.exp(point[:SEGMENTS]), point[SEGMENTS:]
        gradient = np.zeros_like(point)
        loss = log_loss(depths, labels, weights, doubt, np.concatenate([slopes, biases]), gradient, np.empty(classes))
        gradient[:SEGMENTS] *= slopes
        away = point.copy()
        away[1:SEGMENTS] -= point[: SEGMENTS - 1]
        pull = precisions * away
        gradient += pull
        gradient[: SEGMENTS - 1] -= pull[1:SEGMENTS]
        return loss + (pull * away).sum() / 2, gradient

    bounds = [LOG_SLOPE_RANGE] * SEGMENTS + [(-largest_bias, largest_bias)] * classes
    options = {"maxiter": 200, "ftol": 1e-7}
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return result.x, result.fun
