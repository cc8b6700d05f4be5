"""Three tests of which past days mean by a class what today means by it. Days are numbered by age: 0 is today."""

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import sparse

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.learning.learners.detector import Detector, Flags

SWITCH = 0.15  # the chance that a class's meaning differs from one day to the next
BENEFIT_OF_DOUBT = 0.5  # nats a day, so that a day applies unless its labels say otherwise
_PRIOR_ROWS = 5  # how strongly a day's share of the class is drawn toward the overall share


def most_like_today(detector: Detector, ages: Ints) -> Flags:
    """The days on which today's model sets the class apart at least half as widely as on the best of them."""
    members, sizes = detector.members, np.bincount(ages)
    counts = np.bincount(ages, members)
    # A rare class may be missing from today's sample. Then the days just before stand in for today.
    recent = np.arange(len(sizes)) <= np.argmax(np.minimum(counts.cumsum(), (sizes - counts).cumsum()) >= 2)
    margins = detector.margins(detector.fit(recent[ages].astype(float)))
    residuals = (members - (counts / sizes)[ages]) * ~recent[ages]
    gaps = _blur(np.bincount(ages, residuals * margins)) / (_blur(np.bincount(ages, residuals**2)) + 2)
    alike: Flags = recent | (gaps > max(gaps.max(), 0) / 2)
    return alike


def following_model(members: Flags, ages: Ints, applies: Flags, margins: Floats) -> Flags:
    """The days whose labels follow the held-out `margins` of a model trained on the days in `applies`."""
    fits: Flags = _with_neighbours(_daily_log_odds(margins, members, ages, applies)) > 0
    # If today does not, it is new: start again from the run of days, back from today, that do not either.
    return fits if fits[0] else np.cumsum(fits) == 0


def erring_as_today(detector: Detector, ages: Ints, applies: Flags, margins: Floats) -> Flags:
    """Of the days in `applies`, those on which their model errs in the same direction as it does today.

    A model of two meanings that overlap fits both tolerably, but errs in opposite directions on them. A day's
    direction is the sum of its rows times their errors, and a few power iterations sort the days into two sides.
    """
    inside = applies[ages]
    errors = (detector.members - _sigmoid(_platt_log_odds(margins, detector.members, inside))) * inside
    errors -= (np.bincount(ages, errors) / np.bincount(ages))[ages]
    errors_by_day = sparse.csr_array((errors, (ages, np.arange(len(ages)))))
    directions = (errors_by_day @ detector.rows).toarray()
    own = np.einsum("dt,dt->d", directions, directions)
    sides = (np.arange(len(applies)) == 0).astype(float)
    for _ in range(4):
        pull = _blur(np.einsum("dt,t->d", directions, np.einsum("dt,d->t", directions, sides)) - own * sides)
        sides = np.tanh(pull / (np.abs(pull[applies]).mean() + 1e-12))
    alike: Flags = applies & (sides * sides[0] >= 0)
    return alike


def _daily_log_odds(margins: Floats, members: Flags, ages: Ints, applies: Flags) -> Floats:
    """Each day's log odds that its labels follow the model, against following it only in part or not at all.

    Either way the day has its own share of the class, so a shift of priors is no evidence against it.
    """
    inside = applies[ages]
    overall = np.asarray((members[inside].sum() + 0.5) / (inside.sum() + 1), float)
    shares = ((np.bincount(ages, members) + _PRIOR_ROWS * overall) / (np.bincount(ages) + _PRIOR_ROWS))[ages]
    predicted = _sigmoid(_platt_log_odds(margins, members, inside) + _logit(shares) - _logit(overall))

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


def _platt_log_odds(margins: Floats, members: Flags, inside: Flags) -> Floats:
    """Platt scaling, fitted on the rows `inside` by Newton's method, with a weak pull toward slope 2 and bias 0."""
    design, start, pull = np.stack([margins[inside], np.ones(inside.sum())]), np.array([2.0, 0.0]), 0.2
    line = start.copy()
    for _ in range(12):
        chance = _sigmoid(line[0] * design[0] + line[1])
        gradient = (design * (chance - members[inside])).sum(axis=1) + pull * (line - start)
        curvature = np.einsum("in,jn,n->ij", design, design, chance * (1 - chance)) + pull * np.eye(2)
        line -= np.clip(np.linalg.solve(curvature, gradient), -2, 2)
    return max(float(line[0]), 0.0) * margins + float(line[1])


def _blur(by_day: ArrayLike) -> Floats:
    return np.convolve(np.asarray(by_day, float), [0.3, 1, 0.3])[1:-1].astype(float)


def _sigmoid(odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(odds / 2)


def _logit(chance: Floats) -> Floats:
    return np.log(chance / (1 - chance))
