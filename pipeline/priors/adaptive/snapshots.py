"""Remember earlier estimates, so that a late label is judged against what was believed at its event's time."""

from priorflow.pipeline.compiled import step
from priorflow.pipeline.priors.adaptive.state import NO_TIME, SNAPSHOTS, Record, Records

# Three rings of snapshots: the further back one reaches, the coarser it is.
STRIDES = (16, 256, 8192)  # events
LENGTHS = (32, 16, 16)
STARTS = (0, 32, 48)
LONG_RUN_MEMORY = 4000  # events


@step
def take_snapshot(head: Record, classes: Records) -> None:
    """Call it before learning from the event whose time is `head.time`."""
    events = int(head.events)
    if events % STRIDES[0]:
        return
    for ring in range(len(STRIDES)):
        if events % STRIDES[ring] == 0:
            slot = STARTS[ring] + events // STRIDES[ring] % LENGTHS[ring]
            head.snapshot_time[slot] = head.time
            head.snapshot_trust[slot] = head.unlabelled_trust
            for k in range(len(classes)):
                classes[k].snapshot[slot] = classes[k].estimate
    rate = STRIDES[0] / min(events + STRIDES[0], LONG_RUN_MEMORY)
    for k in range(len(classes)):
        classes[k].long_run += rate * (classes[k].estimate - classes[k].long_run)


@step
def _age(head: Record, slot: int) -> int:
    ring = (slot >= STARTS[1]) + (slot >= STARTS[2])
    latest = (int(head.events) - 1) // STRIDES[ring]
    return int(head.events) - (latest - (latest - slot + STARTS[ring]) % LENGTHS[ring]) * STRIDES[ring]


@step
def locate(head: Record, time: float) -> tuple[int, int, bool]:
    """Return the last snapshot up to `time`, its age in events, and whether it was surely taken just before.

    The slot is -1 for the present: that is, for a time that is missing, or later than the latest event's.
    """
    if not time <= head.time:
        return -1, 0, False
    found, ties = -1, 0
    for slot in range(SNAPSHOTS):
        taken = head.snapshot_time[slot]
        if NO_TIME < taken <= time and (found < 0 or taken > head.snapshot_time[found]):
            found, ties = slot, 0
        elif found >= 0 and taken == head.snapshot_time[found] and slot < STARTS[1]:
            found, ties = (slot if _age(head, slot) < _age(head, found) else found), ties + 1
    if found < 0:
        return -1, int(head.events), False
    return found, _age(head, found), found < STARTS[1] and ties == 0
