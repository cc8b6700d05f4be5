"""One stream's state, and what it reports."""

import reprlib
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.tally import Tally
from priorflow.pipeline.engine.warmup import WARM_UP_EVENTS, WARM_UP_MODEL, WarmUp
from priorflow.pipeline.messages.stream_report import ChangePoint, StreamReport
from priorflow.pipeline.priors.trackers import Estimate, Tracked
from priorflow.pipeline.settings import Settings
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier
lazy from priorflow.pipeline.learning.daily_learner import DailyLearner

RETRAIN_BELOW_TRUST = 0.5


@dataclass(slots=True)
class Stream:
    name: str
    tally: Tally = field(default_factory=Tally)
    predictor: Predictor | None = None
    state: Floats = field(default_factory=lambda: np.empty(0))  # the predictor's tracker's
    learner: DailyLearner | None = None
    warm_up: WarmUp | None = None
    kept: dict[str, bytes] = field(default_factory=dict)  # saved parts that need no writing anew

    @property
    def settled(self) -> bool:
        """Whether a first usable message has decided how the stream is predicted."""
        return self.predictor is not None or self.learner is not None or self.warm_up is not None

    @property
    def only_tracks(self) -> bool:
        """Whether its messages bring their own scores, so that nothing slow is ever done for it."""
        return not (self.learner or self.predictor.model.classifier) if self.predictor else self.warm_up is not None

    @property
    def scoring(self) -> tuple[tuple[str, ...], Classifier | None]:
        """Its classes, and what scores them. Streams that agree on both can be scored together."""
        if self.predictor:
            return self.predictor.model.classes, self.predictor.model.classifier
        return self.warm_up.classes if self.warm_up else (), None

    @property
    def model_name(self) -> str:
        return self.predictor.model.name if self.predictor else WARM_UP_MODEL

    def track(self, scores: Floats, times: Floats, labels: Ints) -> Tracked:
        if self.predictor:
            return self.predictor.tracker.run(self.state, scores, times, labels)
        return cast(WarmUp, self.warm_up).run(scores, labels)

    def switch_to(self, predictor: Predictor) -> None:
        self.state = predictor.resume(self.predictor, self.state) if self.predictor else predictor.tracker.start()
        self.predictor = predictor

    def daily_predictor(self, settings: Settings) -> Predictor | None:
        daily = self.learner.model if self.learner else None
        if daily is None:
            return None
        return Predictor(settings, Model(daily.name, daily.classifier.classes, daily.calibration, daily.classifier))

    def report(self, settings: Settings) -> StreamReport:
        classes: tuple[str, ...] = ()
        model, estimate, training_prior = None, Estimate(np.empty(0)), None
        if self.predictor:
            model, classes = self.predictor.model.name, self.predictor.model.classes
            estimate = self.predictor.tracker.estimate(self.state)
            training_prior = self.predictor.model.calibration.training_prior
        elif self.warm_up:
            model, classes, training_prior = WARM_UP_MODEL, self.warm_up.classes, self.warm_up.prior
            estimate = Estimate(training_prior)

        def by_class(values: Floats | None) -> dict[str, float]:
            return {} if values is None else dict(zip(classes, values.tolist(), strict=True))

        tally, daily, change = self.tally, self.learner.model if self.learner else None, estimate.last_change_event
        return StreamReport(
            stream=self.name,
            time=tally.time,
            events=tally.events,
            model=model,
            prior=by_class(estimate.prior),
            low=by_class(estimate.low),
            high=by_class(estimate.high),
            training_prior=by_class(training_prior),
            trust=float(estimate.trust),
            notice=self._notice(estimate),
            change_points=estimate.change_points,
            last_change_point=None if change is None else ChangePoint(change, estimate.last_change_time),
            changed=tally.changed,
            labels=tally.labels,
            adjusted_correct=tally.adjusted_correct,
            unadjusted_correct=tally.unadjusted_correct,
            labels_today=self.learner.labels_today if self.learner else tally.labels_today,
            daily_f1=tally.daily_f1(settings.positive),
            trainings=tally.trainings,
            trained_at=daily.trained_at if daily else None,
        )

    def _notice(self, estimate: Estimate) -> str | None:
        if self.warm_up:
            return f"no model was given: the first {WARM_UP_EVENTS} events pass unadjusted, and set the training prior"
        if self.predictor is None:
            return "waiting for labelled examples"
        notices, model = [], self.predictor.model
        if estimate.trust < RETRAIN_BELOW_TRUST:
            notices.append("retrain: a change of priors does not explain this stream, so the adjustment has faded")
        if unseen := [model.classes[column] for column in model.calibration.unseen]:
            notices.append(f"the holdout had no example of {reprlib.repr(unseen)}, so those classes are not tracked")
        return "; ".join(notices) or None
