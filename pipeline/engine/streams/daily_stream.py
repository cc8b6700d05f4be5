"""Text or features that are learnt from the stream's own examples, day by day."""

from typing import override

import msgspec
import numpy as np

from priorflow.pipeline.arrays import Ints
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.scoring import required_input
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.engine.streams.stream import SavedTracking, Stream
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.refusals import Refusals, as_bad_input
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.settings import LEARNERS
lazy from priorflow.pipeline.learning.daily_learner import DailyModel, make_learner

DAILY_PARTS = "daily/"  # how the names of the learner's parts begin


class DailyStream(Stream):
    """When a training falls due, its messages wait until `train` and `end_training` have been called."""

    learns_classes = True

    def __init__(self, name: str, setup: Setup) -> None:
        super().__init__(name, setup)
        self._learner = make_learner(setup.settings)
        self._serving: DailyModel | None = None
        self._next_was_heard = False  # the first waiting message's time has already moved the learner's clock

    @property
    @override
    def begun(self) -> bool:
        return True

    @override
    def begin(self, first: Events) -> None:
        required_input(first.inputs[0])
        if self.setup.given and self.setup.classifies:
            self.switch_to(self.setup.given)

    @override
    def step(self, events: Events, positions: Ints, refused: Refusals) -> tuple[Ints, int]:
        learner, now, taken = self._learner, [], 0
        scored = self.scorer is not None
        columns = positions.tolist(), events.times[positions].tolist(), events.labels.take(positions).tolist()
        for position, time, label in zip(*columns, strict=True):
            if self.training_due:
                break
            try:
                learner.check(given := required_input(events.inputs[position]), label)
            except PriorflowError as error:
                refused[int(events.rows[position])] = as_bad_input(error)
                taken += 1
                continue
            if not self._next_was_heard and learner.advance(time):
                self.training_due = self._next_was_heard = True
                break
            self._next_was_heard, taken = False, taken + 1
            if scored or label is None:
                now.append(position)
            if label is not None and events.retractions[position]:
                learner.remove(time, given, label)
            elif label is not None:
                self.training_due = learner.add(time, given, label)
        return np.array(now, np.int64), taken

    def train(self) -> None:
        """The slow part. It touches only the learner, so it can run on another thread."""
        self._learner.train()

    def end_training(self) -> None:
        self.training_due = False
        self.tally.trainings += 1
        if self._learner.model is not self._serving and (predictor := self._daily_predictor()):
            self.switch_to(predictor)

    @override
    def report(self, notice: str | None = None) -> StreamReport:
        trained_at = self._serving.trained_at if self._serving else None
        return msgspec.structs.replace(
            super().report(notice),
            labels_today=self._learner.labels_today,
            trained_at=trained_at,
            learner=self.setup.settings.learner or LEARNERS[0],
        )

    @override
    def save(self) -> dict[str, bytes]:
        return super().save() | {DAILY_PARTS + name: part for name, part in self._learner.parts().items()}

    @override
    def _restored_predictor(self, saved: SavedTracking) -> Predictor | None:
        self._learner = make_learner(self.setup.settings, self._take_kept(DAILY_PARTS))
        return self._daily_predictor() or (self.setup.given if self.setup.classifies else None)

    def _daily_predictor(self) -> Predictor | None:
        self._serving = daily = self._learner.model
        if daily is None:
            return None
        model = Model(daily.name, daily.classifier.classes, daily.calibration, daily.classifier)
        return Predictor(self.setup.settings, model)
