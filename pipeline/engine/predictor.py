"""A model with its tracker, and how a stream's state passes from one such pair to the next."""

from collections.abc import Sequence

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.scoring import Scorer
from priorflow.pipeline.priors.calibration import assume_calibrated
from priorflow.pipeline.priors.trackers import make_tracker
from priorflow.pipeline.settings import Settings


class Predictor:
    def __init__(self, settings: Settings, model: Model) -> None:
        self.model = model
        self.scorer = Scorer(model.classes, model.classifier)
        self._columns: dict[str | None, int] = {name: column for column, name in enumerate(model.classes)}
        positive = self._columns.get(settings.positive) if settings.objective == "f1" else None
        self.tracker = make_tracker(settings, model.calibration, positive)
        # A saved tracker state means the same only under the same signature.
        self.signature = f"{model.name} {settings.tracker} {settings.forgetting} {settings.window} {positive}"

    def resume(self, old: Predictor, old_state: Floats) -> Floats:
        """Return a tracker state that goes on from another predictor's."""
        columns = np.array([old._columns.get(name, -1) for name in self.model.classes])
        if columns.max() < 0:
            return self.tracker.start()
        return self.tracker.resume(old.tracker, old_state, columns)

    def resume_from_prior(self, classes: tuple[str, ...], prior: Sequence[float]) -> Floats:
        shares = np.maximum(prior, 1e-9)
        old = Predictor(Settings(tracker="none"), Model("", classes, assume_calibrated(shares / shares.sum())))
        return self.resume(old, old.tracker.start())
