"""Choose a tracker by name."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.priors.calibration import Calibration
from pipeline.priors.compiled import kernel
from pipeline.priors.link import likelihood_ratios
from pipeline.settings import Settings


class Tracked(NamedTuple):
    probabilities: Floats
    priors: Floats
    chosen: Ints


class Estimate(NamedTuple):
    prior: Floats
    low: Floats | None = None
    high: Floats | None = None
    trust: float = 1.0
    change_points: int = 0
    last_change_event: int | None = None
    last_change_time: float | None = None


@kernel
def _online_em(prior: Floats, rate: float, labels: Ints, ratios: Floats, priors: Floats) -> None:
    for i in range(len(labels)):
        total = 0.0
        for k in range(len(prior)):
            priors[i, k] = prior[k]
            ratios[i, k] *= prior[k]
            total += ratios[i, k]
        for k in range(len(prior)):
            ratios[i, k] /= total
            if labels[i] < 0:
                prior[k] = max(prior[k] + rate * (ratios[i, k] - prior[k]), 1e-12)


class Tracker:
    def __init__(self, calibration: Calibration, rate: float) -> None:
        self.calibration = calibration
        self.rate = rate

    def start(self) -> Floats:
        return self.calibration.training_prior.copy()

    def run(self, state: Floats, scores: Floats, times: Floats, labels: Ints) -> Tracked:
        probabilities, priors = np.empty(scores.shape), np.empty(scores.shape)
        likelihood_ratios(scores, self.calibration.slopes, self.calibration.scales, probabilities)
        _online_em(state, self.rate, labels, probabilities, priors)
        return Tracked(probabilities, priors, probabilities.argmax(axis=1))

    def estimate(self, state: Floats) -> Estimate:
        return Estimate(state.copy())

    def resume(self, old: "Tracker", old_state: Floats, columns: Ints) -> Floats:
        prior = np.where(columns >= 0, old.estimate(old_state).prior[columns], self.calibration.training_prior)
        return prior / prior.sum() if self.rate else self.start()


def make_tracker(settings: Settings, calibration: Calibration, positive: int | None = None) -> Tracker:
    return Tracker(calibration, 0.0 if settings.tracker == "none" else settings.forgetting)
