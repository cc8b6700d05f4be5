"""How a stream's state is laid out: one HEAD record, one CLASS record per class, then trust's table.

Records give compiled loops fixed strides and lengths, so they run on vector units. Saved states are these bytes:
a change here needs a conversion like the one in released.py.
"""

from typing import Any

import numpy as np

from priorflow.pipeline.priors.score_cells import MOST_CELLS

Record = Any  # numba reads a record's fields as attributes, which type checkers cannot follow
Records = Any

TICK = 8  # events between two updates of the slow parts
NO_TIME = -1e300  # stands for a missing time, so that a state holds finite numbers only

# Experts, by position. Each is a Dirichlet belief about the prior.
JUMPS = 12  # from 0: "the prior last jumped at such a time"
REGIMES = 4  # "the prior is back at an earlier value"
FIRST_REGIME = JUMPS
CYCLES = 3  # "the prior depends on the time of day or week"; two experts each, for the knots before and after now
FIRST_CYCLE = FIRST_REGIME + REGIMES
DRIFTS = 10  # "the prior wanders at such a speed", some with a trend
FIRST_DRIFT = FIRST_CYCLE + 2 * CYCLES
EXPERTS = FIRST_DRIFT + DRIFTS

CYCLE_KNOTS = (6, 24, 42)
KNOTS = sum(CYCLE_KNOTS)
RIVALS = 3
BLOCKS = 48
RANGE_GROUPS, RANGE_BANDS = 6, 8
RANGES = RANGE_GROUPS * RANGE_BANDS
SPANS = (16, 48, 256, 4096)  # events over which recent scores are averaged
INPUTS = 1 + len(SPANS)  # of a correction, for each class: its log ratio, then its recent scores
CORRECTIONS = 4  # the first is "no correction"
OPINIONS = 4  # on how far to trust

HEAD = np.dtype(
    [
        # experts.py
        ("weight", "f8", EXPERTS),
        ("gain", "f8", EXPERTS),  # 1 / (concentration + 1): the step that an event makes
        ("events", "f8"),
        ("time", "f8"),  # of the latest event
        # jumps.py
        ("born", "f8", JUMPS),
        ("jumps_before", "f8", JUMPS),
        ("exposure", "f8"),
        ("change_points", "f8"),
        ("change_event", "f8"),
        ("change_time", "f8"),
        # regimes.py and cycles.py
        ("regime_use", "f8", REGIMES),
        ("knot", "f8", CYCLES),
        ("knot_gain", "f4", KNOTS),
        # trust.py
        ("recent_cells", "f4", (RIVALS, MOST_CELLS)),
        ("tick_odds", "f8", RIVALS + 1),
        ("evidence", "f8", RIVALS + 1),
        ("evidence_events", "f8"),
        ("sampling_error", "f8"),
        ("has_reference", "f8"),
        ("reach", "f8"),
        ("moved", "f8"),
        ("miss_cost", "f8"),
        ("unlabelled_trust", "f8"),
        ("trust", "f8"),
        ("caution", "f8"),  # the estimate is applied as far as trust * caution
        ("unproven", "f8"),  # of the calibration: 1 without a holdout, and near 0 with a large one
        ("owed", "f8"),  # the gain that tracking must show before it is applied in full
        ("doubt", "f8"),  # the long-run mean of the mismatch
        ("clumping", "f8"),  # and of how far events resemble their neighbours
        ("spoken", "f8"),  # how far scores lie from the training prior
        # history.py
        ("block_start", "f8", BLOCKS),  # events before it
        ("block_time", "f8", BLOCKS),  # of its first event
        ("block_trust", "f4", BLOCKS),
        # selection.py
        ("in_range", "f4", (3, RANGES)),
        ("counted_events", "f8"),
        ("counted_labels", "f8"),
        ("unflagged_labels", "f8"),
        ("suspicious", "f8"),
        ("withheld", "f4", MOST_CELLS),  # of the correction, in cells where a first-release state had few labels
        # recalibration.py
        ("random_labels", "f8"),
        ("power", "f8"),
        ("power_information", "f8"),
        ("proof", "f8"),  # the share of the recalibration that is applied
        ("recalibrated_event", "f8"),  # events before the latest large change
        # from_labels.py and corrections.py
        ("trust_weight", "f8", OPINIONS),
        ("correction_weight", "f8", CORRECTIONS),
        ("slopes", "f4", (3, CORRECTIONS, INPUTS)),
        ("covariance", "f4", (CORRECTIONS, INPUTS, INPUTS)),
        ("applied_slope", "f8"),
        ("surprise", "f8"),  # the mean probability that labels' other classes had
        ("pending_event", "f8"),
        ("pending_labels", "f8"),
        ("lateness", "f8"),  # labels that arrive between an event and its own
        ("usual_age", "f8"),  # events that do
        ("label_event", "f8"),  # events before the latest label, or -1
    ]
)

CLASS = np.dtype(
    [
        ("mean", "f8", EXPERTS),
        ("trained", "f8"),  # the training prior
        ("tracked", "f8"),  # 0 for a class that the holdout lacked, otherwise 1
        ("scarcity", "f8"),  # (FEW_ROWS / its rows in the reference) ** 2
        ("centre", "f8"),  # the mean of a prior about which nothing is known
        ("estimate", "f8"),  # the experts' weighted mean
        ("velocity", "f8", DRIFTS),
        ("previous", "f8", DRIFTS),
        ("knot_mean", "f4", KNOTS),
        # history.py
        ("block_estimate", "f4", BLOCKS),
        ("block_score", "f4", BLOCKS),
        # selection.py
        ("labels", "f4"),
        ("unflagged_labels", "f4"),
        ("lean", "f4", 2),  # a sum and its variance
        ("excess", "f4", 2),
        ("suspect", "f8"),
        # recalibration.py
        ("share", "f8"),
        ("offset", "f8"),
        ("information", "f4"),
        ("pivot", "f4"),  # the log ratio about which the power turns
        ("marked_shift", "f8"),
        # corrections.py
        ("context", "f4", len(SPANS)),
        ("bias", "f4", (3, CORRECTIONS)),
        ("bias_variance", "f4", CORRECTIONS),
        ("applied_bias", "f8"),
    ]
)

# Scratch space, which is not saved.
SCRATCH = np.dtype([(name, "f8", EXPERTS) for name in ("fit", "share", "doubt", "spread")])
# And rows of one number per class, about the row at hand. A correction's inputs start at LOGS.
SCORES, RATIOS, PRIOR, POSTERIOR, PEERS, ESTIMATES, LOGS = range(7)
SCRATCH_ROWS = LOGS + INPUTS

HEAD_SIZE = HEAD.itemsize // 8
CLASS_SIZE = CLASS.itemsize // 8
SCRATCH_SIZE = SCRATCH.itemsize // 8
