"""Which past days mean by a class what today means by it.

Today's sample alone gives a weak model, so it only picks the first few days. A model of those is strong enough to
judge every day by its labels, and is then trained again on the days that passed. Days are numbered by age: 0 is today.
"""

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.daily.detector import Detector, Flags

ROUNDS = 2
SWITCH = 0.15  # the chance that a class's meaning differs from one day to the next
BENEFIT_OF_DOUBT = 0.5  # nats a day, so that a day applies unless its labels say otherwise
FEWEST_MEMBERS = 5  # to judge a class by

_NEIGHBOURS = np.array([0.3, 1, 0.3])
_PRIOR_ROWS = 5  # how strongly a day's share of the class is drawn toward the overall share


def applicable_days(detector: Detector, ages: Ints, weights: Floats) -> tuple[Flags, Floats]:
    """Return whether each day applies, and each row's held-out margin under a model of those that do."""
    members, days = detector.members, int(ages[-1]) + 1
    if days == 1 or min(members.sum(), (~members).sum()) < FEWEST_MEMBERS:
        return np.ones(days, bool), detector.held_out_margins(weights)
    applies = _most_like_today(detector, ages)
    margins = detector.held_out_margins(weights * applies[ages])
    for _ in range(ROUNDS):
        fits = _with_neighbours(_evidence(margins, members, ages, applies)) > 0
        if not fits[0]:  # today is new: start again from the run of days that also do not fit
            fits = np.cumsum(fits) == 0
        if (fits == applies).all():
            break
        applies = fits
        margins = detector.held_out_margins(weights * applies[ages])
    return applies, margins


def _most_like_today(detector: Detector, ages: Ints) -> Flags:
    """The days on which today's model sets the class apart at least half as widely as on the best of them."""
    members, sizes = detector.members, np.bincount(ages)
    counts = np.bincount(ages, members)
    # A rare class may be missing from today's sample. Then the days just before stand in for today.
    recent = np.arange(len(sizes)) <= np.argmax(np.minimum(counts.cumsum(), (sizes - counts).cumsum()) >= 2)
    margins = detector.margins(detector.fit(recent[ages].astype(float)))
    residuals = (members - (counts / sizes)[ages]) * ~recent[ages]
    spread, mass = (
        np.convolve(np.bincount(ages, residuals * factor), _NEIGHBOURS)[1:-1] for factor in (margins, residuals)
    )
    gaps = spread / (mass + 2)
    alike: Flags = recent | (gaps > max(gaps.max(), 0) / 2)
    return alike


def _evidence(margins: Floats, members: Flags, ages: Ints, applies: Flags) -> Floats:
    """Each day's log odds that its labels follow the model, against following it only in part or not at all.

    Either way the day has its own share of the class, so a shift of priors is no evidence against it.
    """
    inside = applies[ages]
    overall = (members[inside].sum() + 0.5) / (inside.sum() + 1)
    shares = ((np.bincount(ages, members) + _PRIOR_ROWS * overall) / (np.bincount(ages) + _PRIOR_ROWS))[ages]
    slope, bias = _platt(margins[inside], members[inside])
    predicted = _sigmoid(slope * margins + bias + _logit(shares) - _logit(overall))

    def log_likelihood(following: float) -> Floats:
        chance = following * predicted + (1 - following) * shares
        return np.bincount(ages, np.log(np.where(members, chance, 1 - chance))).astype(float)

    changed = np.logaddexp(log_likelihood(0.6), log_likelihood(0.0)) - np.log(2)
    odds: Floats = log_likelihood(0.98) - changed + BENEFIT_OF_DOUBT
    return odds


def _with_neighbours(evidence: Floats) -> Floats:
    """Log odds given all days: the forward-backward sums of a two-state Markov chain."""

    def carried(series: Floats) -> Floats:
        odds = np.zeros(len(series))
        for day in range(1, len(series)):
            odds[day] = _logit(SWITCH + (1 - 2 * SWITCH) * _sigmoid(odds[day - 1] + series[day - 1]))
        return odds

    return evidence + carried(evidence) + carried(evidence[::-1])[::-1]


def _platt(margins: Floats, members: Flags) -> tuple[float, float]:
    """The slope and bias that turn margins into log odds, by Newton's method with a weak pull toward (2, 0)."""
    design, start, pull = np.stack([margins, np.ones(len(margins))]), np.array([2.0, 0.0]), 0.2
    line = start.copy()
    for _ in range(12):
        chance = _sigmoid(line[0] * margins + line[1])
        gradient = (design * (chance - members)).sum(axis=1) + pull * (line - start)
        curvature = np.einsum("in,jn,n->ij", design, design, chance * (1 - chance)) + pull * np.eye(2)
        line -= np.clip(np.linalg.solve(curvature, gradient), -2, 2)
    return max(line[0], 0.0), line[1]


def _sigmoid(odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def _logit(chance: Floats) -> Floats:
    return np.log(chance / (1 - chance))
