"""Start, run and carry over the adaptive tracker's state."""

import numpy as np

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.priors.adaptive import corrections
from priorflow.pipeline.priors.adaptive.experts import FAMILY_PRIOR, FAMILY_SIZES, SMALLEST_MEAN
from priorflow.pipeline.priors.adaptive.from_labels import TRUST_PRIOR
from priorflow.pipeline.priors.adaptive.loop import summarise, track
from priorflow.pipeline.priors.adaptive.released import convert_first_layout
from priorflow.pipeline.priors.adaptive.state import (
    CLASS,
    CLASS_SIZE,
    HEAD,
    HEAD_SIZE,
    JUMPS,
    NO_TIME,
    REGIMES,
    SCRATCH_ROWS,
    SCRATCH_SIZE,
    Record,
    Records,
)
from priorflow.pipeline.priors.adaptive.trust import ASSUMED_MISS_COST, FEW_ROWS, MISS_COST, OWED, first_table
from priorflow.pipeline.priors.base import Estimate, Tracker
from priorflow.pipeline.priors.curve_fitting import unproven
from priorflow.pipeline.priors.decision import EVENTS, HEADER

STEADY_GAIN = 1e-3  # of the expert that starts out believing in the training prior
STEADY_WEIGHT = 0.8  # its share among the jumps
NEW_MODEL_GAIN = 1e-2  # of the one that believes in a new model's
NEW_MODEL_WEIGHT = 0.5

# What a new model inherits. Trust is among it, or daily models would never live long enough to lose it.
EXPERT_FIELDS = ("weight", "gain", "time", "born", "jumps_before", "exposure", "regime_use", "knot", "knot_gain")
CHANGE_FIELDS = ("change_points", "change_event", "change_time")
TRUST_FIELDS = ("evidence", "evidence_events", "sampling_error", "tick_odds", "unlabelled_trust", "trust", "caution")
LABEL_FIELDS = ("block_start", "block_time", "block_trust", "trust_weight")
SHARE_FIELDS = ("mean", "previous", "knot_mean", "block_estimate", "block_score")


class Adaptive(Tracker):
    """`adaptive`: a Bayesian mixture of accounts of how the prior moves, applied as far as it explains the stream."""

    def restored(self, saved: Floats) -> Floats:
        state = self.start()
        if len(saved) == len(state):
            return saved
        convert_first_layout(saved, state, *self._records(state[HEADER:]))
        return state

    def _first_body(self) -> Floats:
        table = first_table(self.calibration.cell_counts)
        body = np.concatenate([np.zeros(HEAD_SIZE + self.classes * CLASS_SIZE), table.ravel()])
        head, classes = self._records(body)
        self._start_experts(head, classes)
        self._start_trust(head, classes, table)
        self._start_labels(head, classes)
        return body

    def _start_experts(self, head: Record, classes: Records) -> None:
        classes.trained = self.calibration.training_prior
        classes.tracked = 1
        classes.tracked[list(self.calibration.unseen)] = 0
        classes.centre = np.maximum(classes.tracked / classes.tracked.sum(), SMALLEST_MEAN)
        self._believe(classes, self.calibration.training_prior)
        head.weight = np.repeat(FAMILY_PRIOR / FAMILY_SIZES, FAMILY_SIZES)
        head.weight[0, :JUMPS] = (
            FAMILY_PRIOR[0] * np.r_[STEADY_WEIGHT, np.full(JUMPS - 1, (1 - STEADY_WEIGHT) / (JUMPS - 1))]
        )
        head.gain = head.knot_gain = 1 / (self.classes + 1)
        head.gain[0, 0] = STEADY_GAIN
        head.regime_use = 1 / REGIMES
        head.time = head.change_time = NO_TIME

    def _start_trust(self, head: Record, classes: Records, table: Floats) -> None:
        rows = self.calibration.cell_counts.sum(axis=0)
        head.has_reference = rows.any()
        classes.scarcity = rows.any() * (FEW_ROWS / np.maximum(rows, 1)) ** 2
        head.miss_cost = MISS_COST if self.calibration.fitted else ASSUMED_MISS_COST
        head.recent_cells[0, :, : len(table) - 1] = (table[:-1] / table[-1] * classes.trained).sum(axis=1)
        head.unproven = unproven(rows.sum() * self.calibration.fitted)
        head.owed = 0 if rows.any() else OWED
        head.tick_odds = head.unlabelled_trust = head.trust = head.caution = 1

    @staticmethod
    def _start_labels(head: Record, classes: Records) -> None:
        head.trust_weight, head.correction_weight = TRUST_PRIOR, corrections.CORRECTION_PRIOR
        head.covariance = np.diag(corrections.SLOPE_VARIANCE)
        classes.bias_variance = corrections.FIRST_VARIANCE
        classes.share = classes.trained
        head.surprise = corrections.FULL_PACE
        head.block_time = NO_TIME
        head.block_trust = 1
        head.label_event = -1

    def _track(self, body: Floats, ratios: Floats, times: Floats, labels: Ints, priors: Floats) -> None:
        scratch, rows = np.empty(SCRATCH_SIZE), np.empty((SCRATCH_ROWS, self.classes))
        track(body, self.calibration.edges, ratios, times, labels, priors, scratch, rows)

    def _estimate(self, body: Floats) -> Estimate:
        out = np.empty((4, self.classes))
        trust, changes, event, time = summarise(body, out)
        last_event = int(event) if changes else None
        last_time = None if time == NO_TIME else time
        ignored = tuple(np.flatnonzero(out[3]).tolist())
        return Estimate(out[0], out[1], out[2], trust, int(changes), last_event, last_time, ignored)

    def _carry_over(self, state: Floats, old: Tracker, old_state: Floats, columns: Ints) -> None:
        head, classes = self._records(state[HEADER:])
        head.events = state[EVENTS]
        if not isinstance(old, Adaptive):
            self._believe(classes, self._rearranged(old.estimate(old_state).prior, columns))
            head.gain[0, 0] = NEW_MODEL_GAIN
            return
        old_head, old_classes = old._records(old_state[HEADER:])
        for name in EXPERT_FIELDS + CHANGE_FIELDS + TRUST_FIELDS + LABEL_FIELDS:
            head[name] = old_head[name]
        head.owed = min(head.owed[0], old_head.owed[0])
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
