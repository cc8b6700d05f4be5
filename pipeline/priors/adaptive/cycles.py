"""Experts for a prior that follows the clock: a belief per knot of the day or the week, joined by straight lines."""

import math

import numpy as np

from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import CYCLE_KNOTS, CYCLES, FIRST_CYCLE, Record, Records

DAY = 86_400.0
TURNS_PER_SECOND = (1 / DAY, 1 / DAY, 1 / (7 * DAY))  # a smooth day, a day by the hour, a week
FIRST_KNOTS = np.cumsum((0, *CYCLE_KNOTS))


@step
def set_clock(head: Record, classes: Records, time: float) -> None:
    """Divide each cycle's weight between the knots before and after `time`. Without a time, the clock stands."""
    if not math.isfinite(time):
        return
    for cycle in range(CYCLES):
        turns = time * TURNS_PER_SECOND[cycle]
        position = (turns - np.floor(turns)) * CYCLE_KNOTS[cycle]
        knot = min(int(position), CYCLE_KNOTS[cycle] - 1)
        if knot != head.knot[cycle]:
            _turn_to(head, classes, cycle, knot)
        h = FIRST_CYCLE + 2 * cycle
        weight = head.weight[h] + head.weight[h + 1]
        head.weight[h + 1] = weight * (position - knot)
        head.weight[h] = weight - head.weight[h + 1]


@step
def _turn_to(head: Record, classes: Records, cycle: int, knot: int) -> None:
    for side in range(2):
        h = FIRST_CYCLE + 2 * cycle + side
        slot = FIRST_KNOTS[cycle] + (int(head.knot[cycle]) + side) % CYCLE_KNOTS[cycle]
        head.knot_gain[slot] = head.gain[h]
        for k in range(len(classes)):
            classes[k].knot_mean[slot] = classes[k].mean[h]
    for side in range(2):
        h = FIRST_CYCLE + 2 * cycle + side
        slot = FIRST_KNOTS[cycle] + (knot + side) % CYCLE_KNOTS[cycle]
        head.gain[h] = head.knot_gain[slot]
        for k in range(len(classes)):
            classes[k].mean[h] = classes[k].knot_mean[slot]
    head.knot[cycle] = knot
