"""A model with its tracker: scored messages of many streams in, predictions out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.engine.encoding import encode_predictions
from pipeline.engine.model import Model
from pipeline.engine.scoring import Scored
from pipeline.engine.tally import Tally
from pipeline.priors.calibration import assume_calibrated
from pipeline.priors.trackers import Tracked, make_tracker
from pipeline.settings import Settings


class Run(NamedTuple):
    """The next `length` messages belong to the stream with this tally and tracker state."""

    tally: Tally
    state: Floats
    length: int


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

    def predict(self, runs: Sequence[Run], scored: Scored) -> list[bytes]:
        """Advance each stream over its messages, and return a prediction for each that has no label."""
        messages, scores, labels = scored
        times = np.fromiter([message.time for message in messages], float, len(messages))  # None becomes NaN
        pieces, start = [], 0
        for run in runs:
            end = start + run.length
            pieces.append(self.tracker.run(run.state, scores[start:end], times[start:end], labels[start:end]))
            start = end
        tracked = pieces[0] if len(pieces) == 1 else Tracked(*map(np.concatenate, zip(*pieces, strict=True)))
        return conclude(runs, scored, tracked, self.model.classes, self.model.name)


def conclude(
    runs: Sequence[Run], scored: Scored, tracked: Tracked, classes: tuple[str, ...], model: str
) -> list[bytes]:
    """Add the messages to their streams' tallies, and write out the events' predictions."""
    messages, scores, labels = scored
    unadjusted = scores.argmax(axis=1)
    is_event = labels < 0
    events = messages if is_event.all() else [message for message in messages if message.label is None]
    changed = (tracked.chosen != unadjusted) & is_event
    changed_before = [0, *np.cumsum(changed)[np.cumsum([run.length for run in runs]) - 1].tolist()]
    start = 0
    for number, (tally, _, length) in enumerate(runs):
        tally.changed += changed_before[number + 1] - changed_before[number]
        if len(events) == len(messages):
            tally.count_events(length, messages[start + length - 1].time)
        else:
            for row in range(start, start + length):
                message = messages[row]
                if message.label is None:
                    tally.count_events(1, message.time)
                else:
                    tally.count_label(
                        message.time, message.label, classes[tracked.chosen[row]], classes[unadjusted[row]]
                    )
        start += length
    if len(events) < len(messages):
        tracked = Tracked(tracked.probabilities[is_event], tracked.priors[is_event], tracked.chosen[is_event])
        unadjusted = unadjusted[is_event]
    return encode_predictions(events, tracked, unadjusted, classes, model)
