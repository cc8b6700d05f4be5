"""Scores that come with neither a model nor a training prior.

Guessing a uniform training prior would ruin a classifier trained on rare classes. So a stream's first events pass
through unchanged, and their mean score is then taken as the training prior: later drift is measured from there.
"""

from dataclasses import dataclass

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.priors.calibration import assume_calibrated
from priorflow.pipeline.priors.trackers import Tracked

WARM_UP_EVENTS = 500
WARM_UP_MODEL = "warm-up"


@dataclass
class WarmUp:
    classes: tuple[str, ...]
    sample: Floats

    @property
    def wanted(self) -> int:
        return WARM_UP_EVENTS - len(self.sample)

    @property
    def prior(self) -> Floats:
        mean: Floats = self._running_means()[-1]
        return mean

    def run(self, scores: Floats, labels: Ints) -> Tracked:
        is_event = labels < 0
        probabilities = scores / scores.sum(axis=1, keepdims=True)
        events_before = len(self.sample) + np.cumsum(is_event) - is_event
        self.sample = np.concatenate([self.sample, probabilities[is_event]])
        return Tracked(probabilities, self._running_means()[events_before], scores.argmax(axis=1))

    def model(self) -> Model:
        return Model.of(self.classes, assume_calibrated(self.prior, self.sample))

    def _running_means(self) -> Floats:
        # One uniform row first, so that no class has a prior of zero.
        rows = np.concatenate([np.full((1, len(self.classes)), 1 / len(self.classes)), self.sample])
        means: Floats = np.cumsum(rows, axis=0) / np.arange(1, len(rows) + 1)[:, None]
        return means
