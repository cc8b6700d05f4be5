"""Remember the whole stream in blocks, so that a label of any age is judged by what held at its event's time.

A block has the mean estimate, trust and scores of its events. Old blocks merge, so each is short beside its age.
Blocks lie oldest first, and the last is open. A stretch of the stream is given by counts of events: [first, end).
"""

import math

from priorflow.pipeline.arrays import Floats
from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import BLOCKS, NO_TIME, Record, Records

STRIDE = 16  # events in a new block
UNMERGED = 14  # the latest blocks
OPEN = BLOCKS - 1
UNTIMED = 1024  # a label without a time may be of any of so many latest events


@step
def _end(head: Record, block: int) -> float:
    return float(head.events if block == OPEN else head.block_start[block + 1])


@step
def _merge(values: Floats, block: int, share: float) -> None:
    values[block] += share * (values[block + 1] - values[block])
    for later in range(max(block, 0) + 1, OPEN):  # an index that cannot be negative compiles to a plain copy
        values[later] = values[later + 1]


@step
def open_block(head: Record, classes: Records) -> None:
    """Make room by merging the two neighbours that are shortest for their age."""
    block, length, age = 0, 1.0, 0.0
    for older in range(BLOCKS - UNMERGED):
        end = head.block_start[older + 2]
        if (end - head.block_start[older]) * age < length * (head.events - end + 1):
            block, length, age = older, end - head.block_start[older], head.events - end + 1
    share = (head.block_start[block + 2] - head.block_start[block + 1]) / max(length, 1.0)
    _merge(head.block_time, block, 0.0)
    _merge(head.block_start, block, 0.0)
    _merge(head.block_trust, block, share)
    head.block_start[OPEN], head.block_time[OPEN] = head.events, head.time
    head.block_trust[OPEN] = head.unlabelled_trust
    for k in range(len(classes)):
        _merge(classes[k].block_estimate, block, share)
        _merge(classes[k].block_score, block, share)
        classes[k].block_estimate[OPEN] = classes[k].estimate


@step
def record_scores(head: Record, classes: Records, scores: Floats, total: float) -> None:
    rate = 1 / (head.events - head.block_start[OPEN] + 1)
    scale = rate / total
    for k in range(len(classes)):
        classes[k].block_score[OPEN] = classes[k].block_score[OPEN] * (1 - rate) + scores[k] * scale


@step
def recall(head: Record, classes: Records, first: float, end: float, scores: Floats, estimates: Floats) -> float:
    """Write a stretch's mean scores and mean estimate, and return its mean trust."""
    total = 1e-9  # a stretch without events is as in training
    trust = total
    for k in range(len(classes)):
        scores[k] = estimates[k] = total * classes[k].trained
    for block in range(OPEN, -1, -1):
        overlap = min(_end(head, block), end) - max(head.block_start[block], first)
        if overlap > 0:
            total += overlap
            trust += overlap * head.block_trust[block]
            for k in range(len(classes)):
                scores[k] += overlap * classes[k].block_score[block]
                estimates[k] += overlap * classes[k].block_estimate[block]
        if head.block_start[block] <= first:
            break
    for k in range(len(classes)):
        scores[k] /= total
        estimates[k] /= total
    return trust / total


@step
def is_timed(head: Record, time: float) -> bool:
    return math.isfinite(time) and head.time > NO_TIME


@step
def find_stretch(head: Record, time: float) -> tuple[float, float]:
    """Return the stretch that holds the event of this time: one block, or several that began at that very time."""
    if not is_timed(head, time):
        return max(head.events - UNTIMED, 0.0), head.events
    first = last = OPEN if time > head.time else 0
    for block in range(first, BLOCKS):
        began, best = head.block_time[block], head.block_time[last]
        if NO_TIME < began <= time and (began >= best or best > time):
            first, last = (first if began == best == time else block), block
    return head.block_start[first], _end(head, last)
