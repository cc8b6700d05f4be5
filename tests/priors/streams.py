"""Streams of Gaussian classes whose true priors and exact scores are known."""

import numpy as np

from priorflow.pipeline.priors.calibration import fit_calibration
from priorflow.pipeline.priors.trackers import make_tracker
from priorflow.pipeline.settings import Settings

EVENTS_PER_DAY = 500


def steady(prior, events):
    return np.tile(np.divide(prior, np.sum(prior)), (events, 1))


def between(share):
    return np.c_[share, 1 - share]


def draw(rng, priors, distance=2.5, trained=None):
    """Return each event's exact posterior under the training prior (uniform by default), and its label."""
    classes = priors.shape[1]
    labels = np.minimum((priors.cumsum(axis=1) < rng.random((len(priors), 1))).sum(axis=1), classes - 1)
    means = np.eye(classes) * distance / np.sqrt(2)
    odds = np.exp(rng.normal(means[labels]) * means[0, 0]) * (1 if trained is None else np.array(trained))
    return odds / odds.sum(axis=1, keepdims=True), labels


def calibration_for(rng, classes=2, distance=2.5, rows=10_000):
    return fit_calibration(*draw(rng, steady(np.ones(classes), rows), distance))


def clock(events):
    return 1_800_000_000 + np.arange(events) * 86_400 / EVENTS_PER_DAY


class Stream:
    """A tracker with one state."""

    def __init__(self, calibration, name="adaptive", positive=None, **settings):
        objective = "accuracy" if positive is None else "f1"
        self.tracker = make_tracker(Settings(name, objective=objective, **settings), calibration, positive)
        self.state = self.tracker.start()

    def run(self, scores, times=None, labels=None):
        times = np.full(len(scores), np.nan) if times is None else times
        return self.tracker.run(self.state, scores, times, np.full(len(scores), -1) if labels is None else labels)

    def run_with_late_labels(self, scores, labels, labelled, delay=100, times=None):
        """Repeat each labelled event `delay` events later, and return what was tracked for the events alone."""
        events, late = np.arange(len(scores)), np.flatnonzero(labelled[:-delay])
        order = np.argsort(np.r_[events, late + delay + 0.5])
        rows, shown = np.r_[events, late][order], np.r_[np.full(len(scores), -1), labels[late]][order]
        tracked = self.run(scores[rows], (clock(len(scores)) if times is None else times)[rows], shown)
        return type(tracked)(*(part[shown < 0] for part in tracked))

    @property
    def estimate(self):
        return self.tracker.estimate(self.state)


def prior_error(estimated, true):
    return np.abs(estimated - true).sum(axis=1).mean() / 2
