"""Update every expert on an event, and weigh the experts by how well they predicted it."""

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import (
    CYCLES,
    DRIFTS,
    EXPERTS,
    FIRST_CYCLE,
    FIRST_DRIFT,
    FIRST_REGIME,
    JUMPS,
    REGIMES,
    TICK,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.walks import DRIFT_NOISE

# A family is one account of how the prior moves. The jumps are one, the regimes one, and each cycle or drift one.
FAMILY_SIZES = np.array([JUMPS, REGIMES] + [2] * CYCLES + [1] * DRIFTS)
FAMILY_STARTS = np.r_[0, FAMILY_SIZES.cumsum()]
FAMILY_PRIOR = np.array([6.0, 2.0] + [1.0] * (CYCLES + DRIFTS)) / (8 + CYCLES + DRIFTS)
SWITCH_RATE = 3e-5  # per event: the chance that another family takes over

NOISE = np.r_[np.zeros(JUMPS), np.full(REGIMES + 2 * CYCLES, 1e-8), DRIFT_NOISE]  # added to the gain at each event
LARGEST_GAIN = 0.5
SMALLEST_MEAN = 1e-7  # lets a class come back however long it was absent


@step
def _weighted_sum(head: Record, values: Floats) -> float:
    # Four running sums in a fixed order: quick, and the same on every processor.
    a = b = c = d = 0.0
    for quarter in range(EXPERTS // 4):
        h = 4 * quarter
        a += head.weight[h] * values[h]
        b += head.weight[h + 1] * values[h + 1]
        c += head.weight[h + 2] * values[h + 2]
        d += head.weight[h + 3] * values[h + 3]
    return (a + b) + (c + d)


@step
def total_weight(head: Record, first: int, end: int) -> float:
    total = 0.0
    for h in range(first, end):
        total += head.weight[h]
    return total


@step
def combine(head: Record, classes: Records) -> None:
    for k in range(len(classes)):
        classes[k].estimate = _weighted_sum(head, classes[k].mean)


@step
def _likelihood(one: Record, ratio: float) -> float:
    return ratio if one.tracked else 1e-40


@step
def _fit(classes: Records, ratios: Floats, scratch: Record) -> None:
    """Find p . r, each expert's likelihood of the event."""
    for h in range(EXPERTS):
        scratch.fit[h] = 0.0
    for k in range(len(classes)):
        one, ratio = classes[k], _likelihood(classes[k], ratios[k])
        for h in range(EXPERTS):
            scratch.fit[h] += one.mean[h] * ratio


@step
def _reweigh(head: Record, factors: Floats) -> None:
    scale = 1 / _weighted_sum(head, factors)
    for h in range(EXPERTS):
        head.weight[h] = head.weight[h] * factors[h] * scale + 1e-100


@step
def _divide_event(head: Record, scratch: Record, first: int, end: int) -> None:
    """Regimes, and a cycle's two knots, each learn from an event as far as it is theirs."""
    scale = 1 / total_weight(head, first, end)
    for h in range(first, end):
        scratch.share[h] = head.weight[h] * scale


@step
def learn_event(head: Record, classes: Records, ratios: Floats, scratch: Record) -> None:
    """Replace each Dirichlet by the one with the mean and the total variance of its exact posterior.

    With q the event's posterior:  m <- m + g (q - m),  g <- g (1 + rho g) / (1 + g) + noise,
    where rho = sum q (1 - q) / sum m (1 - m) is the share of a label's information that the scores lack.
    """
    _fit(classes, ratios, scratch)
    _reweigh(head, scratch.fit)
    for h in range(EXPERTS):
        scratch.fit[h] = 1 / scratch.fit[h]
        scratch.share[h] = 1.0
        scratch.doubt[h] = 0.0
        scratch.spread[h] = 1e-12
    _divide_event(head, scratch, FIRST_REGIME, FIRST_CYCLE)
    for cycle in range(CYCLES):
        _divide_event(head, scratch, FIRST_CYCLE + 2 * cycle, FIRST_CYCLE + 2 * cycle + 2)
    for k in range(len(classes)):
        one, ratio = classes[k], _likelihood(classes[k], ratios[k])
        for h in range(EXPERTS):
            posterior = one.mean[h] * ratio * scratch.fit[h]
            mean = max(one.mean[h] + head.gain[h] * scratch.share[h] * (posterior - one.mean[h]), SMALLEST_MEAN)
            one.mean[h] = mean
            scratch.doubt[h] += posterior * (1 - posterior)
            scratch.spread[h] += mean * (1 - mean)
    for h in range(EXPERTS):
        gain = head.gain[h] * scratch.share[h]
        change = (scratch.spread[h] + scratch.doubt[h] * gain) / (scratch.spread[h] * (1 + gain))
        head.gain[h] = min(head.gain[h] * change + NOISE[h] * scratch.share[h], LARGEST_GAIN)


@step
def learn_label(
    head: Record, classes: Records, ratios: Floats, label: int, age: float, sign: float, scratch: Record
) -> None:
    """Learn from P(label | scores) alone, which choosing rows by their scores does not change.

    An expert heeds the label as far as its memory reaches back `age` events. A `sign` of -1 takes it back.
    """
    _fit(classes, ratios, scratch)
    for h in range(EXPERTS):
        follows_the_present = h < JUMPS or h >= FIRST_DRIFT
        scratch.share[h] = sign * follows_the_present / (1 + head.gain[h] * age) ** 2
        scratch.doubt[h] = classes[label].mean[h] * ratios[label] / scratch.fit[h] + 0.01
        scratch.spread[h] = 0.0
    expected = _weighted_sum(head, scratch.doubt)
    for h in range(EXPERTS):
        factor = 1 + abs(scratch.share[h]) * (scratch.doubt[h] / expected - 1)
        scratch.doubt[h] = factor if sign > 0 else 1 / factor
    _reweigh(head, scratch.doubt)
    for k in range(len(classes)):
        one, ratio = classes[k], _likelihood(classes[k], ratios[k])
        for h in range(EXPERTS):
            surprise = (k == label) - one.mean[h] * ratio / scratch.fit[h]
            one.mean[h] = max(one.mean[h] + head.gain[h] * scratch.share[h] * surprise, one.mean[h] / 2, SMALLEST_MEAN)
            scratch.spread[h] += one.mean[h]
    for k in range(len(classes)):
        for h in range(EXPERTS):
            classes[k].mean[h] /= scratch.spread[h]


@step
def share_weight(head: Record) -> None:
    """Fixed share (Herbster and Warmuth 1998): no family's weight falls so low that it cannot come back."""
    rate = SWITCH_RATE * TICK
    for family in range(len(FAMILY_PRIOR)):
        first, end = FAMILY_STARTS[family], FAMILY_STARTS[family + 1]
        scale = 1 - rate + rate * FAMILY_PRIOR[family] / total_weight(head, first, end)
        for h in range(first, end):
            head.weight[h] *= scale
