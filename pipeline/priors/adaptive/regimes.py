"""Experts for a prior that returns to earlier values: a small hidden Markov model that learns its own states."""

from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.experts import total_weight
from priorflow.pipeline.priors.adaptive.state import FIRST_CYCLE, FIRST_REGIME, REGIMES, TICK, Record, Records

USE_MEMORY = 4000  # events
RENEWAL = 256  # events between two new regimes
NEW_GAIN, NEW_USE, NEW_WEIGHT = 0.03, 0.01, 0.05


@step
def switch_regimes(head: Record, classes: Records, chance: float) -> None:
    """Let the prior move to another regime with this chance, more readily to one that is often in force."""
    total = total_weight(head, FIRST_REGIME, FIRST_CYCLE)
    used = 0.0
    for r in range(REGIMES):
        head.regime_use[r] += (head.weight[FIRST_REGIME + r] / total - head.regime_use[r]) * (TICK / USE_MEMORY)
        used += head.regime_use[r]
    for r in range(REGIMES):
        target = total * (1 / REGIMES + head.regime_use[r] / used) / 2
        head.weight[FIRST_REGIME + r] += chance * (target - head.weight[FIRST_REGIME + r])
    if int(head.events) % RENEWAL == 0:
        _renew(head, classes)


@step
def _closest_pair(head: Record, classes: Records) -> tuple[int, int]:
    """Return the two regimes that lose least by merging (Ward's criterion), the more used first."""
    least, pair = 1e9, (0, 1)
    for a in range(REGIMES):
        for b in range(a):
            distance = 0.0
            for k in range(len(classes)):
                x, y = classes[k].mean[FIRST_REGIME + a], classes[k].mean[FIRST_REGIME + b]
                distance += (x - y) ** 2 / (x + y)
            loss = distance / (1 / head.regime_use[a] + 1 / head.regime_use[b])
            if loss < least:
                least, pair = loss, ((a, b) if head.regime_use[a] >= head.regime_use[b] else (b, a))
    return pair


@step
def _renew(head: Record, classes: Records) -> None:
    """Merge two regimes, and remember the present in the place that this frees."""
    a, b = _closest_pair(head, classes)
    head.regime_use[a] += head.regime_use[b]
    head.regime_use[b] = NEW_USE
    kept, freed = FIRST_REGIME + a, FIRST_REGIME + b
    pull = head.gain[kept] / (head.gain[kept] + head.gain[freed])
    for k in range(len(classes)):
        one = classes[k]
        one.mean[kept] += pull * (one.mean[freed] - one.mean[kept])
        one.mean[freed] = one.estimate
    head.gain[kept] *= 1 - pull
    head.gain[freed] = NEW_GAIN
    weight = head.weight[kept] + head.weight[freed]
    head.weight[kept], head.weight[freed] = weight * (1 - NEW_WEIGHT), weight * NEW_WEIGHT
