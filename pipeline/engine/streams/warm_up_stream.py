"""Scores that come with neither a model nor a training prior.

Guessing a uniform training prior would ruin a classifier trained on rare classes. So a stream's first events pass
through unchanged, and their mean score is then taken as the training prior: later drift is measured from there.
"""

import functools
from typing import override

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.scoring import Scorer
from priorflow.pipeline.engine.streams.stream import SavedTracking, Stream
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import BadMessage, Refusals
from priorflow.pipeline.messages.spelling import class_names
from priorflow.pipeline.messages.summary import Summary
from priorflow.pipeline.priors.base import EVENT
from priorflow.pipeline.priors.calibration import assume_calibrated
from priorflow.pipeline.priors.trackers import Estimate, Tracked

WARM_UP_EVENTS = 500
_ASSUMED_MODEL = "assumed-model"  # the part that holds the model which the warm-up ends in


class WarmUpStream(Stream):
    _classes: tuple[str, ...] = ()  # while it warms up
    _sample: Floats

    @property
    @override
    def begun(self) -> bool:
        return bool(self._classes) or super().begun

    @property
    @override
    def scorer(self) -> Scorer | None:
        return Scorer(self._classes) if self._classes else super().scorer

    @property
    @override
    def model(self) -> Model | None:
        return _stand_in(self._classes) if self._classes else super().model

    @override
    def begin(self, first: Events) -> None:
        classes = self.setup.naming.given or class_names(self.setup.naming(first.layouts[0]))
        if len(classes) < 2:
            raise BadMessage(
                "scores", f"it scores the classes {list(classes)}; give two or more, or name them with --classes"
            )
        self._check_scores(first, Scorer(classes))
        self._classes, self._sample = classes, np.empty((0, len(classes)))

    @override
    def step(self, events: Events, positions: Ints, refused: Refusals) -> tuple[Ints, int]:
        count = WARM_UP_EVENTS - len(self._sample) if self._classes else len(positions)
        return positions[:count], count

    @override
    def track(self, scores: Floats, times: Floats, labels: Ints) -> Tracked:
        if not self._classes:
            return super().track(scores, times, labels)
        is_event = labels == EVENT
        probabilities = scores / scores.sum(axis=1, keepdims=True)
        events_before = len(self._sample) + np.cumsum(is_event) - is_event
        self._sample = np.concatenate([self._sample, probabilities[is_event]])
        return Tracked(probabilities, self._running_means()[events_before], scores.argmax(axis=1))

    @override
    def end_step(self) -> None:
        if self._classes and len(self._sample) == WARM_UP_EVENTS:
            model = Model.of(self._classes, assume_calibrated(self._running_means()[-1], self._sample))
            self._classes, self._sample, self.kept[_ASSUMED_MODEL] = (), np.empty(0), model.to_bytes()
            self.switch_to(Predictor(self.setup.settings, model))

    def _running_means(self) -> Floats:
        # One uniform row first, so that no class has a prior of zero.
        rows = np.concatenate([np.full((1, len(self._classes)), 1 / len(self._classes)), self._sample])
        means: Floats = np.cumsum(rows, axis=0) / np.arange(1, len(rows) + 1)[:, None]
        return means

    @override
    def _estimate(self) -> tuple[Estimate, Floats | None]:
        return (Estimate(mean := self._running_means()[-1]), mean) if self._classes else super()._estimate()

    @override
    def _notices(self, estimate: Estimate, summary: Summary | None) -> list[str]:
        if not self._classes:
            return super()._notices(estimate, summary)
        return [f"no model was given: the first {WARM_UP_EVENTS} events pass unadjusted, and set the training prior"]

    @override
    def _saved_tracking(self) -> SavedTracking:
        if not self._classes:
            return super()._saved_tracking()
        return SavedTracking(self.tally, self._classes, warm_up=self._sample.astype("<f8").tobytes())

    @override
    def _restored_predictor(self, saved: SavedTracking) -> Predictor | None:
        if packed := self.kept.get(_ASSUMED_MODEL):
            return Predictor(self.setup.settings, Model.from_bytes(packed, f"the state of stream {self.name!r}"))
        if saved.warm_up is not None:
            self._classes = saved.classes
            self._sample = np.frombuffer(saved.warm_up, "<f8").reshape(-1, len(saved.classes))
        return None


@functools.lru_cache(maxsize=256)
def _stand_in(classes: tuple[str, ...]) -> Model:
    """Takes the scores as they are."""
    return Model("warm-up", classes, assume_calibrated(np.ones(len(classes))))
