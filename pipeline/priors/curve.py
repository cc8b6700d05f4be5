"""The calibrating function: a class's log odds fall along a broken line as its score falls below the top score.

    log f[k] = bias[k] - drop(depth[k]) + constant,    depth[k] = log(top score / score[k])

Equal slopes make this temperature scaling. Bends let it flatten naive Bayes's extremes, and give the exact
zeros of a forest or of nearest neighbours a finite meaning.
"""

import math

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.compiled import kernel, step

KNOTS = (0.0, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)  # depths at which the line bends; it is flat past the last
SEGMENTS = len(KNOTS) - 1
SMALLEST_SHARE = math.exp(-KNOTS[-1])
LARGEST_DROP = 60.0  # keeps products of ratios and priors far from underflow


@step
def _span(depth: float, segment: int) -> float:
    return max(min(depth, KNOTS[segment + 1]) - KNOTS[segment], 0.0)


@step
def _drop(depth: float, slopes: Floats) -> float:
    drop = 0.0
    for j in range(SEGMENTS):
        drop += slopes[j] * _span(depth, j)
    return drop


@kernel
def apply_curve(scores: Floats, slopes: Floats, scales: Floats, out: Floats) -> None:
    """Write scales[k] * exp(-drop(depth[k])) for each row of raw scores."""
    for i in range(scores.shape[0]):
        top = 0.0
        for k in range(scores.shape[1]):
            top = max(top, scores[i, k])
        for k in range(scores.shape[1]):
            out[i, k] = scales[k]
            if scores[i, k] < top:
                depth = -math.log(max(scores[i, k] / top, SMALLEST_SHARE))
                out[i, k] *= math.exp(-min(_drop(depth, slopes), LARGEST_DROP))


@kernel
def log_loss(
    depths: Floats, labels: Ints, weights: Floats, doubt: float, parameters: Floats, gradient: Floats, odds: Floats
) -> float:
    """Return the log loss of [slopes, biases], and add its gradient. Labels spread `doubt` over all classes."""
    classes = depths.shape[1]
    loss = 0.0
    for i in range(len(labels)):
        total = 0.0
        for k in range(classes):
            logit = parameters[SEGMENTS + k] - _drop(depths[i, k], parameters)
            loss -= weights[i] * (doubt / classes + (1 - doubt) * (k == labels[i])) * logit
            odds[k] = math.exp(logit)
            total += odds[k]
        loss += weights[i] * math.log(total)
        for k in range(classes):
            error = weights[i] * (odds[k] / total - doubt / classes - (1 - doubt) * (k == labels[i]))
            gradient[SEGMENTS + k] += error
            for j in range(SEGMENTS):
                gradient[j] -= error * _span(depths[i, k], j)
    return loss


@kernel
def first_bad_row(scores: Floats) -> int:
    """Return the first row that `apply_curve` cannot take, or -1."""
    for i in range(scores.shape[0]):
        total = 0.0
        for k in range(scores.shape[1]):
            total += scores[i, k] if scores[i, k] >= 0 else math.nan
        if not 0 < total < math.inf:
            return i
    return -1
