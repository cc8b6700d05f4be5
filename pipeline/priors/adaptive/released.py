"""Read a state of the first release. It had snapshots in place of the history, and corrections with one input."""

import numpy as np

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.adaptive.selection import LABELS
from priorflow.pipeline.priors.adaptive.state import BLOCKS, CLASS, HEAD, Record, Records
from priorflow.pipeline.priors.decision import HEADER

FIRST_HEAD = np.dtype(
    [
        *HEAD.descr[:25],  # up to "caution"
        ("snapshot_time", "f8", 64),
        ("snapshot_trust", "f4", 64),
        *((name, "f8", 4) for name in ("trust_weight", "relevance_weight", "correction_weight")),
        ("slope", "f4", (3, 4)),
        ("slope_variance", "f4", 4),
        *((name, "f8") for name in ("applied_slope", "pending_time", "pending_labels", "lateness")),
        ("cell_labels", "f4", (2, 48)),
        ("label_event", "f8"),
    ]
)
FIRST_CLASS = np.dtype(
    [*CLASS.descr[:6], ("long_run", "f8"), *CLASS.descr[6:9], ("snapshot", "f4", 64), *CLASS.descr[-3:]]
)
RINGS = ((16, 32), (256, 16), (8192, 16))  # of snapshots: events between two, and how many


def convert_first_layout(saved: Floats, state: Floats, head: Record, classes: Records) -> None:
    """Fill a new `state`, whose records are `head` and `classes`."""
    middle = HEADER + FIRST_HEAD.itemsize // 8
    end = middle + len(classes) * FIRST_CLASS.itemsize // 8
    if len(saved) - end != len(state) - HEADER - (head.nbytes + classes.nbytes) // 8:
        raise PriorflowError(
            f"A state of {len(saved)} numbers is not this model's. Give the model that it was saved with."
        )
    old_head, old_classes = saved[HEADER:middle].view(FIRST_HEAD), saved[middle:end].view(FIRST_CLASS)
    state[:HEADER], state[end - len(saved) :] = saved[:HEADER], saved[end:]
    for new, old in ((head, old_head), (classes, old_classes)):
        for name in set(new.dtype.names).intersection(old.dtype.names or ()):
            new[name] = old[name]
    head.slopes[..., 0], head.covariance[..., 0, 0] = old_head["slope"], old_head["slope_variance"]
    head.owed, head.spoken, head.pending_event = 0, head.moved, head.events
    if head.label_event[0] >= 0:  # its labels count as sound and evenly spread, until new ones show otherwise
        classes.labels, head.counted_labels, head.in_range[0, LABELS] = classes.trained, 1, 1
        seen, due = old_head["cell_labels"][0]
        head.withheld = np.maximum(1 - 2 * (seen + 0.5) / (due + 1), 0)

    last = int(head.events[0]) - 1
    taken = np.concatenate([(last // gap - (last // gap - np.arange(size)) % size) * gap for gap, size in RINGS])
    starts, slots = np.unique(taken, return_index=True)
    if len(slots := slots[starts >= 0]):
        slots = slots[np.linspace(0, len(slots) - 1, BLOCKS).round().astype(int)]
        head.block_start, head.block_time = taken[slots], old_head["snapshot_time"][0, slots]
        head.block_trust, classes.block_estimate = (
            old_head["snapshot_trust"][0, slots],
            old_classes["snapshot"][:, slots],
        )
        classes.block_score = (classes.block_estimate + classes.trained[:, None]) / 2  # mean scores lie between
