"""A model with its tracker: scored messages of many streams in, the tracker's answers out."""

from collections.abc import Sequence

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.engine.model import Model
from pipeline.engine.scoring import Scored
from pipeline.priors.calibration import assume_calibrated
from pipeline.priors.trackers import Tracked, make_tracker
from pipeline.settings import Settings


class Predictor:
    def __init__(self, settings: Settings, model: Model) -> None:
        self.model = model
        self._columns: dict[str | None, int] = {name: column for column, name in enumerate(model.classes)}
        positive = self._columns.get(settings.positive) if settings.objective == "f1" else None
        self.tracker = make_tracker(settings, model.calibration, positive)
        # A saved tracker state means the same only under the same signature.
        self.signature = f"{model.name} {settings.tracker} {settings.forgetting} {settings.window} {positive}"

    def resume(self, old: "Predictor", old_state: Floats) -> Floats:
        """Return a tracker state that goes on from another predictor's."""
        columns = np.array([old._columns.get(name, -1) for name in self.model.classes])
        if columns.max() < 0:
            return self.tracker.start()
        return self.tracker.resume(old.tracker, old_state, columns)

    def resume_from_prior(self, classes: tuple[str, ...], prior: Sequence[float]) -> Floats:
        shares = np.maximum(prior, 1e-9)
        old = Predictor(Settings(tracker="none"), Model("", classes, assume_calibrated(shares / shares.sum())))
        return self.resume(old, old.tracker.start())

    def track(self, states: Sequence[Floats], owners: Ints, scored: Scored) -> Tracked:
        """Advance each state over its messages: message n belongs to `states[owners[n]]`."""
        _, scores, times, labels = scored
        if len(states) == 1:
            return self.tracker.run(states[0], scores, times, labels)
        order = np.argsort(owners.astype(np.min_scalar_type(len(states))), kind="stable")  # small types sort by radix
        scores, times, labels = scores.take(order, axis=0), times[order], labels[order]
        ends = np.bincount(owners, minlength=len(states)).cumsum().tolist()
        pieces = [
            self.tracker.run(state, scores[start:end], times[start:end], labels[start:end])
            for state, start, end in zip(states, [0, *ends], ends, strict=False)
        ]
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return Tracked(*(np.concatenate(parts).take(back, axis=0) for parts in zip(*pieces, strict=True)))
