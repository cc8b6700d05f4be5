"""Test, without labels, whether a change of priors explains the stream.

Under prior shift alone, the tracked mixture of the holdout's classes predicts the next event's cell as well as
anything can. Two rivals also look at which cells came lately. The quick one wins when events resemble their
neighbours, the slow one when the classes themselves have changed.
"""

import math

import numpy as np

from pipeline.arrays import Floats
from pipeline.priors.adaptive.layout import TICK, Record, Records
from pipeline.priors.cells import BANDS, GROUPS
from pipeline.priors.compiled import step

GAIN = 2  # position in the evidence, after the two rivals
RIVAL_RATES = np.array([1 / 2, 1 / 32], np.float32)
RIVAL_SHARE = 0.25  # of a rival's prediction that comes from recent cells; the rest is the mixture's
MEMORY = 1000  # events
MISS_COST = 8.0  # trust is a half when a rival's lead is an eighth of the mixture's gain
BENEFIT_OF_DOUBT = 5.0  # nats
LEAST_GAIN = 0.01  # nats per event, so that a small mismatch on a steady stream raises no alarm
NEGLIGIBLE = 0.04
ENOUGH_ROWS = 100.0  # per class; a smaller reference is topped up from the stream
TINY = np.float32(1e-20)


def first_table(cell_counts: Floats) -> Floats:
    """Return the reference (cell, class) with a row of smoothing per class, and its column totals as a last row."""
    cells, classes = cell_counts.shape
    groups = min(classes, GROUPS)
    own = np.arange(cells)[:, None] // BANDS == np.arange(classes) % groups
    counts = cell_counts + 0.7 * own / BANDS + 0.3 / cells
    return np.vstack([counts, counts.sum(axis=0)])


@step
def observe_cell(head: Record, classes: Records, table: Floats, cell: int, ratios: Floats) -> None:
    count = len(classes)
    cells = len(table) // count - 1
    row, totals = cell * count, cells * count
    mixture = unchanged = fit = 0.0
    for k in range(count):
        chance = table[row + k] / table[totals + k]
        mixture += classes[k].estimate * chance
        unchanged += classes[k].trained * chance
        fit += classes[k].estimate * ratios[k]
    head.tick_odds[GAIN] *= mixture / unchanged
    for rival in range(2):
        head.tick_odds[rival] *= 1 - RIVAL_SHARE + RIVAL_SHARE * head.recent_cells[rival, cell] / mixture
        kept = np.float32(1) - RIVAL_RATES[rival]
        for other in range(cells):
            head.recent_cells[rival, other] = head.recent_cells[rival, other] * kept + TINY
        head.recent_cells[rival, cell] += RIVAL_RATES[rival]
    for k in range(count):
        if table[totals + k] < ENOUGH_ROWS:
            posterior = classes[k].estimate * ratios[k] / fit
            table[row + k] += posterior
            table[totals + k] += posterior


@step
def weigh_evidence(head: Record) -> None:
    """trust = 1 / (1 + sum over rivals of (MISS_COST * lead / gain) ** 2), from recent log likelihood ratios."""
    kept = 1 - TICK / MEMORY
    head.evidence_events = head.evidence_events * kept + TICK
    for j in range(3):
        head.evidence[j] = head.evidence[j] * kept + math.log(head.tick_odds[j])
        head.tick_odds[j] = 1.0
    gain = max(head.evidence[GAIN], 0.0) + BENEFIT_OF_DOUBT + LEAST_GAIN * head.evidence_events
    misses = max(head.evidence[0], 0.0) ** 2 + max(head.evidence[1], 0.0) ** 2
    trust = 1 / (1 + misses * (MISS_COST / gain) ** 2)
    head.unlabelled_trust = max(trust - NEGLIGIBLE, 0.0) / (1 - NEGLIGIBLE)


@step
def shrunk(one: Record, estimate: float, trust: float) -> float:
    """Return a class's prior, up to normalising: the estimate as far as it is trusted, else the training prior."""
    prior: float = one.trained + trust * one.tracked * (estimate - one.trained)
    return prior
