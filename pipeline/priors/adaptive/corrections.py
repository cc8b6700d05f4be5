"""Correct what the prior and the calibration leave: add  bias + slopes . inputs  to each class's log odds.

The inputs are the class's log ratio, and its mean score over four recent spans. Three Kalman filters learn the biases
and slopes, each expecting them to move at another speed. They are averaged, with "no correction", by how well they
predict labels. All of it rests on P(label | scores), so it does not matter which scores get labels.
"""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.history import recall
from priorflow.pipeline.priors.adaptive.state import (
    CORRECTIONS,
    INPUTS,
    LOGS,
    POSTERIOR,
    PRIOR,
    SPANS,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.vectors import normalise, share_out

LIVE, PENDING, JUDGED = range(3)  # copies of the parameters, newest first
CORRECTION_PRIOR = np.array([0.9, 0.05, 0.03, 0.02])
FIRST_VARIANCE = np.array([0.0, 0.1, 0.3, 0.9])  # of a bias
BIAS_NOISE = np.array([0.0, 3e-4, 4.5e-3, 7e-2])  # added to that at each label
SLOPE_VARIANCE = np.array([0.03, 0.1, 0.1, 0.1, 0.1])
SLOPE_NOISE = 0.02  # as a share of a bias's
CONTEXT_NOISE = 5e-4
REVERSION = 0.25  # toward no correction, per unit of noise
SLOPE_RANGE = (-0.8, 3.0)
LARGEST_BIAS = 30.0
DEEPEST = -8.0  # log ratios below this all teach the slope the same
SWITCH_RATE = 0.003  # per label
FORGIVENESS = 0.03  # added to each probability that is judged, so that one wrong label decides nothing
FULL_PACE = 0.1  # labels that surprise less than this say less, so noise, switches and forgiveness fall with it
PROMPT = 20.0  # labels: all that come between an event and its own count as so many at most
SMALLEST_CONTEXT = 0.02  # as a share of the training prior
STALENESS = 0.4  # per unit of noise that has gathered since the labelled events
PATIENCE = 20_000  # events without a label, beyond their usual lateness, after which what they taught fades


@step
def freshness(head: Record, lasting: float) -> float:
    overdue = (head.events - head.label_event) / (lasting * (PATIENCE + head.usual_age)) - 1
    return math.exp(-overdue) * (overdue < 10) if overdue > 0 else 1.0


@step
def _pace(head: Record) -> float:
    return float(min(head.surprise / FULL_PACE + 0.01, 1.0))


@step
def _say(head: Record) -> float:
    """Return one label's weight. Errors come in bursts, and many late labels of one burst say little about now."""
    return float(1 / (1 + _pace(head) * head.lateness / PROMPT))


@step
def correct(head: Record, classes: Records, logs: Floats, strength: float, corrected: Floats) -> None:
    """Write the likelihood ratios under the averaged correction, applied with a strength from 0 to 1."""
    for k in range(len(classes)):
        corrected[k] = math.exp(logs[k] + strength * (head.applied_slope * logs[k] + classes[k].applied_bias))


@step
def recall_context(head: Record, classes: Records, end: float, shortest: float, rows: Floats) -> None:
    """Write the inputs after LOGS: each span's log mean score over the next longer one's, or the training prior."""
    for j in range(len(SPANS)):
        recall(head, classes, end - max(SPANS[j], shortest), end, rows[LOGS + 1 + j], rows[POSTERIOR])
    for k in range(len(classes)):
        floor = SMALLEST_CONTEXT * classes[k].trained
        longer = math.log(classes[k].trained + floor)
        for j in range(len(SPANS), 0, -1):
            level = math.log(rows[LOGS + j, k] + floor)
            rows[LOGS + j, k], longer = level - longer, level


@step
def apply_correction(head: Record, classes: Records) -> None:
    head.applied_slope = 0.0
    for k in range(len(classes)):
        classes[k].applied_bias = 0.0
    for c in range(1, CORRECTIONS):
        weight = head.correction_weight[c] * freshness(head, 1.0)
        # What a filter knows is as old as the labels are late, and has reverted since.
        lasting = 1 / (1 + STALENESS * BIAS_NOISE[c] * _pace(head) * head.lateness * _say(head))
        head.applied_slope += weight * lasting * head.slopes[LIVE, c, 0]
        for k in range(len(classes)):
            bias = lasting * classes[k].bias[LIVE, c]
            for j in range(1, INPUTS):
                bias += head.slopes[LIVE, c, j] * classes[k].context[j - 1]
            classes[k].applied_bias += weight * bias


@step
def follow_context(head: Record, classes: Records, rows: Floats) -> None:
    recall_context(head, classes, head.events, 0.0, rows)
    for k in range(len(classes)):
        for j in range(1, INPUTS):
            classes[k].context[j - 1] = rows[LOGS + j, k]


@step
def forget_correction(head: Record, classes: Records, inputs: int) -> None:
    for copy in range(3):
        for c in range(CORRECTIONS):
            for j in range(inputs):
                head.slopes[copy, c, j] = 0.0
            for k in range(len(classes)):
                classes[k].bias[copy, c] = 0.0


@step
def _predict(head: Record, classes: Records, copy: int, c: int, rows: Floats) -> None:
    for k in range(len(classes)):
        logit = rows[LOGS, k] + classes[k].bias[copy, c]
        for j in range(INPUTS):
            logit += head.slopes[copy, c, j] * rows[LOGS + j, k]
        rows[POSTERIOR, k] = rows[PRIOR, k] * math.exp(max(logit, -300.0))
    normalise(rows[POSTERIOR])


@step
def _copy(head: Record, classes: Records, source: int, target: int) -> None:
    for c in range(CORRECTIONS):
        for j in range(INPUTS):
            head.slopes[target, c, j] = head.slopes[source, c, j]
        for k in range(len(classes)):
            classes[k].bias[target, c] = classes[k].bias[source, c]


@step
def note_lateness(head: Record, classes: Records, event: float) -> None:
    """A filter is judged on what it knew before the label's event.

    Otherwise a quick one would look good on labels that all come late, and be out of date for the events of now.
    """
    if event > head.pending_event or event >= head.events:
        _copy(head, classes, PENDING if event < head.events else LIVE, JUDGED)
        _copy(head, classes, LIVE, PENDING)
        head.lateness = head.pending_labels if event < head.events else 0.0
        head.pending_event, head.pending_labels = head.events, 0.0
    head.pending_labels += 1
    head.lateness = max(head.lateness, head.pending_labels - 1)


@step
def _filter(head: Record, classes: Records, c: int, label: int, weight: float, rows: Floats, scratch: Record) -> None:
    """One step of an extended Kalman filter, on the label against the rest. A negative weight takes a step back."""
    posterior, gradient, move, covariance = rows[POSTERIOR], scratch.fit, scratch.share, head.covariance[c]
    for j in range(INPUTS):
        gradient[j] = 0.0
        for k in range(len(classes)):
            gradient[j] += ((k == label) - posterior[k]) * max(rows[LOGS + j, k], DEEPEST)
    spread = 0.0
    for j in range(INPUTS):
        move[j] = 0.0
        for i in range(INPUTS):
            move[j] += covariance[j, i] * gradient[i]
        spread += move[j] * gradient[j]
    for k in range(len(classes)):
        spread += classes[k].bias_variance[c] * ((k == label) - posterior[k]) ** 2
    # Expected and observed information, averaged: the latter tempers the step after a confident mistake.
    curvature = 1 / (2 * (1 - posterior[label]) + 1e-9)
    gain = weight / max(1 + weight * curvature * spread, 0.5)
    # A retraction leaves the variances: growing them again could run away if its label was never learnt.
    narrowing, pace = max(gain, 0.0) * curvature, _pace(head) * (weight > 0) * _say(head)
    noise = pace * BIAS_NOISE[c]
    kept = 1 - REVERSION * noise

    for j in range(INPUTS):
        low, high = SLOPE_RANGE if j == 0 else (-SLOPE_RANGE[1], SLOPE_RANGE[1])
        slope = (head.slopes[LIVE, c, j] + gain * move[j]) * (kept if j == 0 else 1.0)
        head.slopes[LIVE, c, j] = min(max(slope, low), high)
        for i in range(INPUTS):
            covariance[j, i] -= narrowing * (move[j] * move[i])
        room = max(1 - covariance[j, j], 0.0)  # an input that never varies must not gather doubt without end
        covariance[j, j] += room * (SLOPE_NOISE * noise if j == 0 else CONTEXT_NOISE * pace)
    for k in range(len(classes)):
        one = classes[k]
        shift = one.bias_variance[c] * ((k == label) - posterior[k])
        one.bias[LIVE, c] = min(max(kept * (one.bias[LIVE, c] + gain * shift), -LARGEST_BIAS), LARGEST_BIAS)
        one.bias_variance[c] = kept**2 * (one.bias_variance[c] - narrowing * shift**2) + noise


@step
def learn_correction(
    head: Record, classes: Records, label: int, sign: float, since: float, rows: Floats, scratch: Record
) -> None:
    """With a `sign` of -1, take back what is left of a label that came `since` labels ago."""
    pace = _pace(head)
    switch = SWITCH_RATE * pace * _say(head)
    for c in range(CORRECTIONS):
        _predict(head, classes, JUDGED, c, rows)
        chance = rows[POSTERIOR, label]
        head.correction_weight[c] *= (chance + FORGIVENESS * pace) ** (sign * _say(head) * math.exp(-since * switch))
        if c:
            _predict(head, classes, LIVE, c, rows)
            left = math.exp(-since * pace * BIAS_NOISE[c] / classes[label].bias_variance[c])
            _filter(head, classes, c, label, sign * left * _say(head), rows, scratch)
        elif sign > 0:
            head.surprise += (1 - chance - head.surprise) / 200
    share_out(head.correction_weight, CORRECTION_PRIOR, switch * (sign > 0))
