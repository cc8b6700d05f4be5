"""How much each kept example should count toward one class's model today.

Today's sample alone gives a weak model, so it only picks the first few days. A model of those is strong enough to
judge every day by its labels. Two narrower choices then get a trial, and win only on held-out loss.
"""

from typing import NamedTuple

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.learners.detector import SHARPNESS, Detector, Flags
from priorflow.pipeline.learning.learners.relevant_days import erring_as_today, following_model, most_like_today

ROUNDS = 2
FEWEST_MEMBERS = 5  # to judge a class by


class Weighing(NamedTuple):
    weights: Floats  # of each row
    margins: Floats  # each row's, under a model with those weights that was not trained on it


def weigh_examples(detector: Detector, ages: Ints) -> Weighing:
    """`ages` holds each row's day, from 0 for today."""
    members, today = detector.members, ages == 0
    steady = (1 + np.exp(-ages / 3)) / 1.5  # today counts twice as much as the distant past

    def weigh(weights: Floats) -> Weighing:
        return Weighing(weights, detector.held_out_margins(weights))

    if today.all() or not _has_both_sides(members):
        return weigh(steady)
    applies = most_like_today(detector, ages)
    best = weigh(steady * applies[ages])
    for _ in range(ROUNDS):
        fits = following_model(members, ages, applies, best.margins)
        if (fits == applies).all():
            break
        applies, best = fits, weigh(steady * fits[ages])

    narrower = erring_as_today(detector, ages, applies, best.margins)
    if (narrower != applies).any():
        trial = weigh(steady * narrower[ages])
        if _advantage(trial, best, members, narrower[ages]) > 2:  # a high bar, as the same labels chose the days
            applies, best = narrower, trial

    # Where a class moves a little every day, no past day is wrong, but today's own sample matters most.
    if _has_both_sides(members[today]):
        trial = weigh(np.where(today, 3.0, 0.3 * np.exp(-ages / 3) * (ages < 10) * applies[ages]))
        if _advantage(trial, best, members, today) > 0.5:
            best = trial
    return best


def _has_both_sides(members: Flags) -> bool:
    return bool(FEWEST_MEMBERS <= members.sum() <= len(members) - FEWEST_MEMBERS)


def _advantage(trial: Weighing, best: Weighing, members: Flags, judged: Flags) -> float:
    """By how many standard errors the trial's log loss on the judged rows is the lower."""
    signs = np.where(members, -SHARPNESS, SHARPNESS)
    gains = (np.logaddexp(0, signs * best.margins) - np.logaddexp(0, signs * trial.margins))[judged]
    return float(gains.sum() / np.sqrt(np.square(gains).sum() + 1e-12))
