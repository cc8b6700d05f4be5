"""Tell how labels are chosen: at random, by their scores, or by their outcome.

Two things are summed for each class. Its *lean* is how far labelled rows score above all events of their time. Its
*excess* is how far it has more labels than was predicted. Choosing by score gives a lean, and a classifier that has
gone off gives an excess. Choosing by outcome gives both, and also reaches rows that no reviewer would pick.
Such labels say nothing about P(label | scores), except in a range of scores where nearly every event gets one.
"""

import math

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import (
    PEERS,
    POSTERIOR,
    RANGE_BANDS,
    RANGE_GROUPS,
    RANGES,
    SCORES,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.trust import TINY

EVENTS, LABELS, UNSUSPECTED = range(3)  # counts in a range
SUM, VARIANCE = range(2)
MEMORY = 2000.0  # labels, or twice their lateness
SURE = 3.0  # standard deviations
UNFLAGGED_SHARE = 0.005  # of labels
GLARING, GLARING_UNFLAGGED, GLARING_MARGIN = 50.0, 8.0, 30.0  # two factors on odds, and labels
UNCHOSEN = 0.1  # if labels and events differ in number by less than this share, nobody is choosing
NEARLY_ALL = 0.7
LEAST_UNREPORTED = 0.2  # of a range's events: labels lag behind events, so a smaller remainder cannot be measured
NO_LABEL = 0.05  # a count that has faded so far is none


@step
def range_of(scores: Floats) -> int:
    """Sort a row by its likeliest class, and by the whole log odds of that against the runner-up."""
    best, top, second = 0, 0.0, 0.0
    for k in range(len(scores)):
        second = max(second, min(scores[k], top))
        best = k if scores[k] > top else best
        top = max(top, scores[k])
    return best % RANGE_GROUPS * RANGE_BANDS + int(min(-math.log(second / top + 1e-9), RANGE_BANDS - 1))


@step
def count_event(head: Record, score_range: int) -> None:
    head.in_range[EVENTS, score_range] += 1
    head.counted_events += 1


@step
def is_sound(head: Record, score_range: int) -> bool:
    """Whether a range's labels can be used. Under suspicion, most events of the other classes must have one too."""
    if not head.suspicious:
        return True
    events, others = head.in_range[EVENTS, score_range], head.in_range[UNSUSPECTED, score_range]
    labels = head.in_range[LABELS, score_range]
    if labels > 2 * events:  # events are counted from the first label on, so a first batch has none to compare with
        return False
    return bool(others > NEARLY_ALL * max(events - labels + others, LEAST_UNREPORTED * events) + 2)


@step
def coverage(head: Record, score_range: int, cell: int) -> float:
    """Return 1 for a range that gets half its fair share of sound labels or more, and near 0 for one that gets none."""
    due = head.in_range[EVENTS, score_range] * head.counted_labels / (head.counted_events + 1)
    share = min(2 * (head.in_range[LABELS, score_range] + 0.5) / (due + 1), 1.0 - head.withheld[cell])
    return float(is_sound(head, score_range) * share)


@step
def label_memory(head: Record) -> float:
    return float(max(MEMORY, 2 * head.lateness))


@step
def _add(sums: Floats, kept: float, weight: float, value: float, variance: float) -> float:
    """Add to a fading sum, and return it in standard deviations."""
    sums[SUM] = sums[SUM] * kept + weight * value + TINY
    sums[VARIANCE] = max(sums[VARIANCE] * kept + weight * variance, 1e-9)
    return float(sums[SUM] / math.sqrt(sums[VARIANCE]))


@step
def _glaring(labels: float, total: float, trained: float, factor: float) -> bool:
    """Whether a class's odds among labels are many times those of training. Weak scores show no lean to go by."""
    return labels * (1 - trained) > factor * (total - labels + GLARING_MARGIN) * trained


@step
def weigh_selection(head: Record, classes: Records, label: int, weight: float, score_range: int, rows: Floats) -> bool:
    """Count a label, or with a negative weight take it back. Return whether labels look like a random sample."""
    scores, peers, posterior = rows[SCORES], rows[PEERS], rows[POSTERIOR]
    kept = 1 - (weight > 0) / label_memory(head)
    usual = likeliest = 0
    for k in range(len(classes)):
        usual = k if classes[k].trained > classes[usual].trained else usual
        likeliest = k if scores[k] > scores[likeliest] else likeliest
    unflagged = likeliest == usual and scores[usual] >= classes[usual].trained  # no reviewer would pick it
    head.unflagged_labels = max(head.unflagged_labels * kept + weight * unflagged, TINY)
    head.counted_labels = max(head.counted_labels * kept + weight, 0.0)
    head.counted_events = head.counted_events * kept + TINY
    for count in range(3):
        for other in range(RANGES):
            head.in_range[count, other] = head.in_range[count, other] * np.float32(kept) + TINY

    sure = SURE + math.log(len(classes)) / 3  # more classes give more chances of a fluke
    random, head.suspicious = True, False
    for k in range(len(classes)):
        one, miss = classes[k], (k == label) - posterior[k]
        one.labels = max(one.labels * kept + weight * (k == label), TINY)
        one.unflagged_labels = max(one.unflagged_labels * kept + weight * unflagged * (k == label), TINY)
        lean = _add(one.lean, kept, weight, scores[k] - peers[k], (scores[k] - peers[k]) ** 2)
        excess = _add(one.excess, kept, weight, miss, (miss**2 + posterior[k] * (1 - posterior[k])) / 2)
        bar = sure - one.suspect / 2  # lower once it is passed, so that the verdict does not flicker
        alone = one.labels > head.counted_labels - NO_LABEL
        reaches = lean > bar and head.unflagged_labels > UNFLAGGED_SHARE * head.counted_labels
        glaring = _glaring(one.labels, head.counted_labels, one.trained, GLARING)
        reported = k != usual and _glaring(one.unflagged_labels, head.unflagged_labels, one.trained, GLARING_UNFLAGGED)
        one.suspect = (excess > bar and (alone or reaches or glaring or reported)) or (reported and lean > bar)
        if not alone and abs(head.counted_labels - head.counted_events) < UNCHOSEN * head.counted_events:
            one.suspect = False
        head.suspicious = head.suspicious or one.suspect or alone
        random &= abs(lean) < sure
    doubted = classes[label].suspect or classes[label].labels > head.counted_labels - NO_LABEL
    for count in range(LABELS, UNSUSPECTED if doubted else UNSUSPECTED + 1):
        head.in_range[count, score_range] = max(head.in_range[count, score_range] + weight, 0.0)
    return random and not head.suspicious
