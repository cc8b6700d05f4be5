"""Test, without labels, whether a change of priors explains the stream.

Under prior shift alone, the tracked mixture of the reference's classes predicts the next event's cell as well as
anything can. Three rivals also look at which cells came lately. The quickest wins when events resemble their
neighbours, the slowest when the classes themselves have changed or the scores are miscalibrated.
"""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import RIVALS, TICK, Record, Records
from priorflow.pipeline.priors.score_cells import BANDS, GROUPS

GAIN = RIVALS  # position in the evidence, after the rivals
RIVAL_RATES = np.array([1 / 2, 1 / 16, 1 / 256], np.float32)
RIVAL_SHARES = (0.25, 0.12, 0.3)  # of a rival's prediction that comes from recent cells; the rest is the mixture's
EXCUSED = (0.0, 0.05, 0.35)  # multiples of the reference's sampling error by which a rival may lead
LUCK = 1.0  # nats by which a rival may lead in any case
MEMORY = 2000  # events
MISS_COST = 10.0  # trust is a half when a rival's lead is a tenth of the mixture's gain
ASSUMED_MISS_COST = 40.0  # stricter, since adjusting scores that were never calibrated can do more harm
BENEFIT_OF_DOUBT = 5.0  # nats
LEAST_GAIN = 0.02  # nats per event, so that a small mismatch on a steady stream raises no alarm
MOST_GAIN = 0.3  # nats per event: long runs of one class gain a great deal, and must not excuse more for it
SLIGHT_MISS_COST = 16.0  # caution falls to a half well before trust does
SMALL_REFERENCE_COST = 2.0  # caution is a half when the sampling error is half the gain
NEGLIGIBLE = 0.04  # trust below this is none
ENOUGH_ROWS = 1000.0  # per class; a smaller reference is topped up from the stream
ROWS_WITHOUT_REFERENCE = 5000.0
SURGE = 0.1  # a share above both this and the training prior
FEW_ROWS = 8.0  # of a class: its scores were calibrated on next to nothing
LEAST_REACH = 0.7  # under 1, since the average rests on rare large values
HARMLESS_MOVE = 0.15  # mean total variation between adjusted and unadjusted probabilities
GRACE = 200  # events
UNREACHED_COST = 60.0
LONG_MEMORY = 10_000  # events
OWED = 60.0  # nats, without a reference
DOUBT_COST = 6.0
CHECKING_LABELS = 100.0  # random ones, which halve those two
LARGEST_MOVE = 6.0  # of the probabilities, as a multiple of their own distance from the training prior
ANSWERED_MISMATCH = 0.03  # nats per event
RECALIBRATION_COST = 4.0  # caution is a half when labels hold about this much information on each offset
SHARED_LEAD = 0.7  # of the slowest rival's, which a mismatch gives the quick ones too
CLUMPING_COST = 30.0
TINY = np.float32(1e-20)  # keeps fading counts out of the subnormal range, where arithmetic is slow


def first_table(cell_counts: Floats) -> Floats:
    """Return the reference (cell, class), smoothed by one row per class, with its column totals as a last row."""
    cells, classes = cell_counts.shape
    own = np.arange(cells)[:, None] // BANDS == np.arange(classes) % GROUPS
    counts = cell_counts + 0.7 * own / BANDS + 0.3 / cells
    return np.vstack([counts, counts.sum(axis=0)])


@step
def observe_cell(head: Record, classes: Records, table: Floats, cell: int, ratios: Floats) -> None:
    """Score each predictor on this event's cell. `table` is `first_table`, flattened."""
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
    for rival in range(RIVALS):
        head.tick_odds[rival] *= 1 + RIVAL_SHARES[rival] * (head.recent_cells[rival, cell] / mixture - 1)
        kept = np.float32(1) - RIVAL_RATES[rival]
        for other in range(cells):
            head.recent_cells[rival, other] = head.recent_cells[rival, other] * kept + TINY
        head.recent_cells[rival, cell] += RIVAL_RATES[rival]
    if not head.has_reference:
        _observe_reach(head, classes, ratios, fit)
    uptake = head.trust if head.has_reference else 1.0
    enough = ENOUGH_ROWS if head.has_reference else ROWS_WITHOUT_REFERENCE
    for k in range(count):
        if table[totals + k] < enough:
            # The posterior, but less while it is doubted or the class surges, so that an error cannot prove itself.
            membership = uptake * min(classes[k].estimate, max(classes[k].trained, SURGE)) * ratios[k] / fit
            table[row + k] += membership
            table[totals + k] += membership


@step
def _observe_reach(head: Record, classes: Records, ratios: Floats, fit: float) -> None:
    """A reference learnt from the stream cannot show that the stream was wrong from its start. This can.

    Under prior shift, (p0 . r) / (p . r) averages 1. Far less means that the scores never reach where calibrated
    ones would, which matters as far as adjusting moves the probabilities.
    """
    unchanged_fit = moved = spoken = 0.0
    for k in range(len(classes)):
        unchanged_fit += classes[k].trained * ratios[k]
    for k in range(len(classes)):
        moved += abs(classes[k].estimate / fit - classes[k].trained / unchanged_fit) * ratios[k] / 2
        spoken += abs(ratios[k] / unchanged_fit - 1) * classes[k].trained / 2
    head.reach += min(unchanged_fit / fit, MEMORY)
    head.moved += moved
    head.spoken += spoken


@step
def _unreached(head: Record, kept: float) -> float:
    head.reach *= kept
    head.moved *= kept
    head.spoken *= kept
    shortfall = max(LEAST_REACH - head.reach / head.evidence_events, 0.0)
    return float(UNREACHED_COST * shortfall * max(head.moved / (head.evidence_events + GRACE) - HARMLESS_MOVE, 0.0))


@step
def _sampling_error(classes: Records, table: Floats) -> float:
    """Return the chi-square distance to expect between the mixture and the truth, from the reference's size alone."""
    error = 0.0
    for k in range(len(classes)):
        share_of_group = min(GROUPS * max(classes[k].estimate, 1 / len(classes)), 1.0)
        error += classes[k].estimate * share_of_group / table[len(table) - len(classes) + k]
    return error * (BANDS - 1)


@step
def weigh_evidence(head: Record, classes: Records, table: Floats) -> None:
    """trust = 1 / (1 + sum over rivals of (miss cost * lead / gain) ** 2), from recent log likelihood ratios."""
    kept = 1 - TICK / MEMORY
    head.evidence_events = head.evidence_events * kept + TICK
    head.sampling_error = head.sampling_error * kept + TICK * _sampling_error(classes, table)
    for j in range(RIVALS + 1):
        head.evidence[j] = head.evidence[j] * kept + math.log(head.tick_odds[j])
        head.tick_odds[j] = 1.0
    gain = min(max(head.evidence[GAIN], 0.0), MOST_GAIN * head.evidence_events)
    gain += BENEFIT_OF_DOUBT + LEAST_GAIN * head.evidence_events
    # The slowest rival leads by a lasting mismatch with the holdout. Labels that have recalibrated answer for some.
    mismatch = max(head.evidence[RIVALS - 1], 0.0)
    luck = LUCK + min(2 * head.proof, 1.0) * min(mismatch, ANSWERED_MISMATCH * head.evidence_events)
    misses = 0.0
    for rival in range(RIVALS):
        misses += max(head.evidence[rival] - luck - EXCUSED[rival] * head.sampling_error, 0.0) ** 2
    misses *= (head.miss_cost / gain) ** 2
    misses += _unreached(head, kept) ** 2
    trust = 1 / (1 + misses)
    head.unlabelled_trust = max(trust - NEGLIGIBLE, 0.0) / (1 - NEGLIGIBLE)
    quick_lead = max(max(head.evidence[0], head.evidence[1]) - SHARED_LEAD * mismatch - LUCK, 0.0)
    rate = TICK / min(head.events + GRACE, LONG_MEMORY)
    head.clumping += rate * (min(CLUMPING_COST * quick_lead / gain, 1.0) - head.clumping)
    _set_caution(head, classes, misses, gain - LEAST_GAIN * head.evidence_events, rate)


@step
def _set_caution(head: Record, classes: Records, misses: float, gain: float, rate: float) -> None:
    """Hold back for what biases the estimate yet is no cause for alarm: a slight mismatch, or thin evidence."""
    fit = 1 / (1 + SLIGHT_MISS_COST * misses)
    head.doubt += rate * ((1 - fit) ** 2 - head.doubt)
    head.owed = head.owed * (1 - TICK / LONG_MEMORY) + TINY
    unchecked = 1 / (1 + head.random_labels / CHECKING_LABELS)
    noise = SMALL_REFERENCE_COST * head.has_reference * head.sampling_error / gain
    noise += unchecked * head.owed / (max(head.evidence[GAIN], 0.0) + BENEFIT_OF_DOUBT)
    # Scores that were hardly calibrated, and have misfitted before, are miscalibrated even while they seem to fit.
    guesswork = (DOUBT_COST * head.doubt * head.unproven * unchecked) ** 2
    # Scores that say next to nothing turn the least bias into a surge.
    guesswork += (head.moved / (LARGEST_MOVE * head.spoken + 1e-9)) ** 8
    for k in range(len(classes)):
        guesswork += max(classes[k].estimate - classes[k].trained, 0.0) * classes[k].scarcity
        if head.proof > 0:
            guesswork += head.proof * RECALIBRATION_COST / (len(classes) * (classes[k].information + 1))
    head.caution = (1 + fit) / 2 / (1 + noise**2 + guesswork)


@step
def shrunk(head: Record, one: Record, estimate: float, trust: float) -> float:
    """Return a class's prior, up to normalising: the estimate as far as it is trusted, else the training prior."""
    strength = trust * head.caution * one.tracked
    prior: float = one.trained + strength * (estimate - one.trained)
    if prior * (1 - strength) ** 2 > one.trained:  # a little trust must not multiply a rare class many times over
        prior = one.trained / (1 - strength) ** 2
    return prior
