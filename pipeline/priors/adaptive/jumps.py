"""Experts for a prior that jumps: Bayesian online change-point detection (Adams and MacKay 2007), pruned."""

from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.experts import total_weight
from priorflow.pipeline.priors.adaptive.state import JUMPS, TICK, Record, Records

CONCENTRATION_PER_CLASS = 0.6  # of the prior after a jump
HAZARD_RANGE = (1e-5, 0.02)  # jumps per event
HAZARD_MEMORY = 10_000  # events
ASSUMED_JUMPS, ASSUMED_EXPOSURE = 0.5, 500
CERTAINTY = 0.995  # that a change point must reach
LEAST_TRUST = 0.2  # below this, what changed is not the prior


@step
def weakest_jump(head: Record) -> int:
    weakest = 0
    for h in range(JUMPS):
        if head.weight[h] < head.weight[weakest]:
            weakest = h
    return weakest


@step
def allow_a_jump(head: Record, classes: Records) -> float:
    """Replace the weakest expert by "it jumps now". Return the chance of that, learnt from the jumps so far."""
    kept = 1 - TICK / HAZARD_MEMORY
    total = total_weight(head, 0, JUMPS)
    jumps = 0.0
    for h in range(JUMPS):
        head.jumps_before[h] = head.jumps_before[h] * kept + 1e-30
        jumps += head.weight[h] * head.jumps_before[h]
    jumps /= total
    head.exposure = head.exposure * kept + TICK
    hazard = (jumps + ASSUMED_JUMPS) / (head.exposure + ASSUMED_EXPOSURE)
    chance: float = TICK * min(max(hazard, HAZARD_RANGE[0]), HAZARD_RANGE[1])

    new = weakest_jump(head)
    scale = total * (1 - chance) / (total - head.weight[new])
    for h in range(JUMPS):
        head.weight[h] *= scale
    head.weight[new] = total * chance
    head.gain[new] = 1 / (CONCENTRATION_PER_CLASS * len(classes) + 1)
    head.born[new] = head.events
    head.jumps_before[new] = jumps + 1
    for k in range(len(classes)):
        classes[k].mean[new] = classes[k].centre
    return chance


@step
def detect_change(head: Record) -> None:
    """Declare a change point once the prior has almost surely jumped since the last one."""
    since = 0.0
    for h in range(JUMPS):
        since += head.weight[h] * (head.born[h] > head.change_event)
    if since > CERTAINTY * total_weight(head, 0, JUMPS) and head.trust > LEAST_TRUST:
        head.change_points += 1
        head.change_event = head.events
        head.change_time = head.time
