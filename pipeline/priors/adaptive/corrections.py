"""Recalibrate from labels: probabilities proportional to  prior * ratio ** (1 + slope) * exp(bias).

Three Kalman filters learn the slope and biases, each expecting them to move at another speed. They are
averaged, with "no correction", by how well they predict labels. All of it rests on P(label | scores), so it does
not matter which scores get labels.
"""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import CORRECTIONS, TICK, Record, Records
from priorflow.pipeline.priors.adaptive.trust import TINY
from priorflow.pipeline.priors.score_cells import MOST_CELLS

LIVE, PENDING, JUDGED = range(3)  # copies of the parameters, newest first
CORRECTION_PRIOR = np.array([0.9, 0.05, 0.03, 0.02])
FIRST_VARIANCE = np.array([0.0, 0.1, 0.3, 0.9])  # of a bias
BIAS_NOISE = np.array([0.0, 3e-4, 4.5e-3, 7e-2])  # added to that at each label
SLOPE_VARIANCE, SLOPE_NOISE = 0.1, 0.02  # as shares of a bias's
REVERSION = 0.25  # toward no correction, per unit of noise
SLOPE_RANGE = (-0.5, 3.0)
LARGEST_BIAS = 30.0
DEEPEST = -8.0  # log ratios below this all teach the slope the same
SWITCH_RATE = 0.01  # per label
FORGIVENESS = 0.03  # added to each probability that is judged, so that one wrong label decides nothing
SEEN, DUE = range(2)  # labels per cell: those that came, and those that choosing at random would have brought
COVERAGE_KEPT = np.float32(1 - 1 / 500)
STALENESS = 0.4  # per unit of noise that has gathered since the labelled events
PATIENCE = 20_000  # events without a label, after which the correction fades


@step
def take_logs(ratios: Floats, logs: Floats) -> None:
    top = 0.0
    for k in range(len(ratios)):
        top = max(top, ratios[k])
    for k in range(len(ratios)):
        logs[k] = math.log(ratios[k] / top) if ratios[k] < top else 0.0


@step
def normalise(values: Floats) -> None:
    total = 0.0
    for k in range(len(values)):
        total += values[k]
    scale = 1 / total
    for k in range(len(values)):
        values[k] *= scale


@step
def count_label(head: Record, cell: int) -> None:
    for other in range(MOST_CELLS):
        head.cell_labels[SEEN, other] = head.cell_labels[SEEN, other] * COVERAGE_KEPT + TINY
        head.cell_labels[DUE, other] = head.cell_labels[DUE, other] * COVERAGE_KEPT + head.recent_cells[1, other]
    head.cell_labels[SEEN, cell] += 1


@step
def coverage(head: Record, cell: int) -> float:
    """Return 1 for a cell that gets half its fair share of labels or more, and near 0 for one that gets none."""
    return float(min(2 * (head.cell_labels[SEEN, cell] + 0.5) / (head.cell_labels[DUE, cell] + 1.0), 1.0))


@step
def correct(head: Record, classes: Records, logs: Floats, strength: float, corrected: Floats) -> None:
    """Write the likelihood ratios under the averaged correction, applied with a strength from 0 to 1."""
    for k in range(len(classes)):
        corrected[k] = math.exp(logs[k] + strength * (head.applied_slope * logs[k] + classes[k].applied_bias))


@step
def share_out(weights: Floats, prior: Floats, rate: float) -> None:
    normalise(weights)
    for j in range(len(weights)):
        weights[j] += rate * (prior[j] - weights[j])


@step
def _predict(head: Record, classes: Records, copy: int, c: int, logs: Floats, prior: Floats, out: Floats) -> None:
    for k in range(len(classes)):
        out[k] = prior[k] * math.exp((1.0 + head.slope[copy, c]) * logs[k] + classes[k].bias[copy, c])
    normalise(out)


@step
def _copy(head: Record, classes: Records, source: int, target: int) -> None:
    for c in range(CORRECTIONS):
        head.slope[target, c] = head.slope[source, c]
        for k in range(len(classes)):
            classes[k].bias[target, c] = classes[k].bias[source, c]


@step
def _curvature(variance: float, gradient: float) -> float:
    """Expected and observed information, averaged: the latter tempers the step after a confident mistake."""
    return (variance + gradient**2) / 2


@step
def _filter(head: Record, classes: Records, c: int, logs: Floats, posterior: Floats, label: int) -> None:
    """One step of an extended Kalman filter with a diagonal covariance."""
    mean = square = 0.0
    damping = 1.0
    for k in range(len(classes)):
        depth, chance = max(logs[k], DEEPEST), posterior[k]
        mean += chance * depth
        square += chance * depth**2
        damping += classes[k].bias_variance[c] * _curvature(chance * (1 - chance), (k == label) - chance)
    gradient = max(logs[label], DEEPEST) - mean
    curvature = _curvature(square - mean**2, gradient)
    variance = head.slope_variance[c]
    damping += variance * curvature
    kept = 1 - REVERSION * BIAS_NOISE[c]

    slope = kept * (head.slope[LIVE, c] + variance * gradient / damping)
    head.slope[LIVE, c] = min(max(slope, SLOPE_RANGE[0]), SLOPE_RANGE[1])
    head.slope_variance[c] = kept**2 * (variance - variance**2 * curvature / damping) + SLOPE_NOISE * BIAS_NOISE[c]
    for k in range(len(classes)):
        one, chance = classes[k], posterior[k]
        gradient, variance = (k == label) - chance, one.bias_variance[c]
        bias = kept * (one.bias[LIVE, c] + variance * gradient / damping)
        one.bias[LIVE, c] = min(max(bias, -LARGEST_BIAS), LARGEST_BIAS)
        curvature = _curvature(chance * (1 - chance), gradient)
        one.bias_variance[c] = kept**2 * (variance - variance**2 * curvature / damping) + BIAS_NOISE[c]


@step
def learn_correction(
    head: Record, classes: Records, logs: Floats, prior: Floats, label: int, time: float, posterior: Floats
) -> None:
    # A filter is judged on what it knew before the label's event. Otherwise a quick one would look good on labels
    # that all come late, and be out of date for the events of now.
    if not time <= head.pending_time or head.pending_time > head.time:
        _copy(head, classes, PENDING if time <= head.time else LIVE, JUDGED)
        _copy(head, classes, LIVE, PENDING)
        head.pending_time = head.time
        head.lateness = head.pending_labels if time <= head.time else 0.0
        head.pending_labels = 0.0
    head.pending_labels += 1
    for c in range(CORRECTIONS):
        _predict(head, classes, JUDGED, c, logs, prior, posterior)
        head.correction_weight[c] *= posterior[label] + FORGIVENESS
        if c:
            _predict(head, classes, LIVE, c, logs, prior, posterior)
            _filter(head, classes, c, logs, posterior, label)
    share_out(head.correction_weight, CORRECTION_PRIOR, SWITCH_RATE)

    head.applied_slope = 0.0
    for k in range(len(classes)):
        classes[k].applied_bias = 0.0
    for c in range(1, CORRECTIONS):
        # What a filter knows is as old as the labels are late, and has reverted since.
        weight = head.correction_weight[c] / (1 + STALENESS * BIAS_NOISE[c] * head.lateness)
        head.applied_slope += weight * head.slope[LIVE, c]
        for k in range(len(classes)):
            classes[k].applied_bias += weight * classes[k].bias[LIVE, c]
    head.label_event = head.events


@step
def fade_correction(head: Record, classes: Records) -> None:
    idle = head.events - head.label_event
    if head.label_event >= 0 and idle > PATIENCE:
        kept = 1 - TICK / PATIENCE if idle < 10 * PATIENCE else 0.0
        head.applied_slope *= kept
        for k in range(len(classes)):
            classes[k].applied_bias *= kept
