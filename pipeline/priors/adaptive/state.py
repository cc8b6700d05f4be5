"""How a stream's state is laid out: one HEAD record, one CLASS record per class, then trust's table.

Records give compiled loops fixed strides and lengths, so they run on vector units. Saved states are these bytes:
a change here needs a new state version.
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
SNAPSHOTS = 64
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
        # snapshots.py
        ("snapshot_time", "f8", SNAPSHOTS),
        ("snapshot_trust", "f4", SNAPSHOTS),
        # from_labels.py and corrections.py
        ("trust_weight", "f8", OPINIONS),
        ("relevance_weight", "f8", OPINIONS),
        ("correction_weight", "f8", CORRECTIONS),
        ("slope", "f4", (3, CORRECTIONS)),
        ("slope_variance", "f4", CORRECTIONS),
        ("applied_slope", "f8"),
        ("pending_time", "f8"),
        ("pending_labels", "f8"),
        ("lateness", "f8"),  # labels that arrive between an event and its own
        ("cell_labels", "f4", (2, MOST_CELLS)),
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
        ("long_run", "f8"),  # the long-run mean of the prior used
        ("velocity", "f8", DRIFTS),
        ("previous", "f8", DRIFTS),
        ("knot_mean", "f4", KNOTS),
        ("snapshot", "f4", SNAPSHOTS),
        ("bias", "f4", (3, CORRECTIONS)),
        ("bias_variance", "f4", CORRECTIONS),
        ("applied_bias", "f8"),
    ]
)

# Scratch space, which is not saved.
SCRATCH = np.dtype([(name, "f8", EXPERTS) for name in ("fit", "share", "doubt", "spread")])

HEAD_SIZE = HEAD.itemsize // 8
CLASS_SIZE = CLASS.itemsize // 8
SCRATCH_SIZE = SCRATCH.itemsize // 8
