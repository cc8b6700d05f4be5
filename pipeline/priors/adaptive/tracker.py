"""Start, run and carry over the adaptive tracker's state."""

import numpy as np

from pipeline.arrays import Floats, Ints
from pipeline.priors.adaptive import corrections, labels, layout
from pipeline.priors.adaptive.experts import FAMILY_PRIOR, FAMILY_SIZES, SMALLEST_MEAN
from pipeline.priors.adaptive.layout import CLASS, CLASS_SIZE, HEAD, HEAD_SIZE, JUMPS, NO_TIME, Record, Records
from pipeline.priors.adaptive.loop import SCRATCH_ROWS, summarise, track
from pipeline.priors.adaptive.trust import (
    ASSUMED_MISS_COST,
    MISS_COST,
    first_table,
)
from pipeline.priors.base import Estimate, Tracker
from pipeline.priors.decision import EVENTS, HEADER

STEADY_GAIN = 1e-3  # of the expert that starts out believing in the training prior
NEW_MODEL_GAIN = 1e-2  # of the one that believes in a new model's
NEW_MODEL_WEIGHT = 0.5

# What a new model leaves true: what was learnt of the stream, as against what was learnt of the classifier.
STREAM_FIELDS = (
    *("weight", "gain", "time", "born", "jumps_before", "exposure", "change_points", "change_event", "change_time"),
    *("regime_use", "knot", "knot_gain", "snapshot_time", "snapshot_trust", "relevance_weight"),
)
SHARE_FIELDS = ("mean", "usual", "previous", "knot_mean", "snapshot")


class Adaptive(Tracker):
    """`adaptive`: a Bayesian mixture of accounts of how the prior moves, applied as far as it explains the stream."""

    def _first_body(self) -> Floats:
        table = first_table(self.calibration.cell_counts)
        body = np.concatenate([np.zeros(HEAD_SIZE + self.classes * CLASS_SIZE), table.ravel()])
        head, classes = self._records(body)
        trained = self.calibration.training_prior
        classes.trained = trained
        classes.tracked = 1
        classes.tracked[list(self.calibration.unseen)] = 0
        classes.centre = np.maximum(classes.tracked / classes.tracked.sum(), SMALLEST_MEAN)
        self._believe(classes, trained)
        classes.bias_variance = corrections.FIRST_VARIANCE

        head.weight = np.repeat(FAMILY_PRIOR / FAMILY_SIZES, FAMILY_SIZES)
        head.gain = head.knot_gain = 1 / (self.classes + 1)
        head.gain[0, 0] = STEADY_GAIN
        head.weight[0, :JUMPS] = FAMILY_PRIOR[0] * np.r_[0.8, np.full(JUMPS - 1, 0.2 / (JUMPS - 1))]
        head.regime_use = 1 / layout.REGIMES
        head.time = head.change_time = head.snapshot_time = head.pending_time = NO_TIME
        head.recent_cells[0, :, : len(table) - 1] = (table[:-1] / table[-1] * trained).sum(axis=1)
        head.has_reference = self.calibration.cell_counts.any()
        head.miss_cost = MISS_COST if self.calibration.fitted else ASSUMED_MISS_COST
        head.tick_odds = head.unlabelled_trust = head.trust = 1
        head.trust_weight, head.relevance_weight = labels.TRUST_PRIOR, labels.RELEVANCE_PRIOR
        head.correction_weight = corrections.CORRECTION_PRIOR
        head.slope_variance = corrections.SLOPE_VARIANCE * corrections.FIRST_VARIANCE
        head.label_event = -1
        return body

    def _track(self, body: Floats, ratios: Floats, times: Floats, labels: Ints, priors: Floats) -> None:
        scratch, rows = np.empty(layout.WORK_SIZE), np.empty((SCRATCH_ROWS, self.classes))
        track(body, self.calibration.edges, ratios, times, labels, priors, scratch, rows)

    def _estimate(self, body: Floats) -> Estimate:
        out = np.empty((3, self.classes))
        trust, changes, event, time = summarise(body, out)
        last_event = int(event) if changes else None
        return Estimate(out[0], out[1], out[2], trust, int(changes), last_event, None if time == NO_TIME else time)

    def _carry_over(self, state: Floats, old: Tracker, old_state: Floats, columns: Ints) -> None:
        head, classes = self._records(state[HEADER:])
        head.events = state[EVENTS]
        if not isinstance(old, Adaptive):
            self._believe(classes, self._rearranged(old.estimate(old_state).prior, columns))
            head.gain[0, 0] = NEW_MODEL_GAIN
            return
        old_head, old_classes = old._records(old_state[HEADER:])
        for name in STREAM_FIELDS:
            head[name] = old_head[name]
        for name in SHARE_FIELDS:
            classes[name] = self._rearranged(old_classes[name].astype(np.float64), columns)
        # The new training prior is fresh evidence about the stream, so it joins the experts.
        weights = head.weight[0]
        new = weights[:JUMPS].argmin()
        weights[new] = 0
        weights *= (1 - NEW_MODEL_WEIGHT) / weights.sum()
        weights[new] = NEW_MODEL_WEIGHT
        classes["mean"][:, new] = classes.trained
        head.gain[0, new] = NEW_MODEL_GAIN
        head.born[0, new] = head.change_event[0]  # a new model is no change point

    def _records(self, body: Floats) -> tuple[Record, Records]:
        end = HEAD_SIZE + self.classes * CLASS_SIZE
        return body[:HEAD_SIZE].view(HEAD, np.recarray), body[HEAD_SIZE:end].view(CLASS, np.recarray)

    @staticmethod
    def _believe(classes: Records, prior: Floats) -> None:
        for name in SHARE_FIELDS:
            classes[name].T[:] = prior
