"""The layout of state, against tables that are compacted at once: the harshest case for a late writer."""

import random

import msgspec
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.worker.stored import RECORD_BYTES, Changes, StoredStreams


def parts_at(messages):
    return {
        "tracking": b"%d" % messages,
        "daily/model": b"m%d" % (messages // 3 % 2),
        f"daily/day/{messages // 5}": b"d",
    }


class Owner:
    """Writes checkpoints one step at a time, so that it can be paused between any two."""

    def __init__(self, heads, records, group):
        self.stored, self.heads, self.records, self.group = StoredStreams(group["epoch"] + 1, {}), heads, records, group
        recovered = list(self.stored.recover(heads, dict(records)))
        self.messages = int(recovered[0].parts["tracking"]) if recovered else 0
        assert not recovered or recovered[0].parts == parts_at(self.messages)
        assert self.messages >= group["committed"]
        group.update(owner=self, epoch=self.stored.epoch)
        self.steps = self._steps()

    def _steps(self):
        while True:
            self.messages += 2
            changes = Changes()
            self.stored.save(changes, "s", parts_at(self.messages), {})
            yield self.records.update(changes.parts)
            yield self.heads.update(changes.heads)
            if self.group["owner"] is self:
                yield self.group.update(committed=self.messages)
                yield [self.heads.pop(key, None) for key in changes.stale_heads]
                yield [self.records.pop(key, None) for key in changes.stale_parts]


@pytest.mark.parametrize("seed", range(40))
def test_workers_that_wake_from_a_pause_never_roll_state_back_or_break_it(seed):
    rng, heads, records, group = random.Random(seed), {}, {}, {"committed": 0, "epoch": 0}
    owners = [Owner(heads, records, group)]
    for _ in range(3000):
        if rng.random() < 0.08:
            owners = [*owners[-2:], Owner(heads, records, group)]
        next(rng.choice(owners).steps)
    last = Owner(heads, records, group)
    for _ in range(5):
        next(last.steps)
    assert (len(heads), len(records)) == (1, 2)


def test_large_state_is_cut_into_small_records_and_unchanged_parts_are_not_written_again():
    parts = {"tracking": random.Random(0).randbytes(900_000), "daily/model": random.Random(1).randbytes(5_000_000)}
    stored, first, second = StoredStreams(1, {}), Changes(), Changes()
    stored.save(first, "s", dict(parts), {})
    assert max(map(len, (first.parts | first.heads).values())) <= RECORD_BYTES
    assert next(StoredStreams(1, {}).recover(first.heads, first.parts)).parts == parts
    stored.save(second, "s", dict(parts), {})
    assert not second.parts


def test_state_of_an_unknown_version_or_with_a_part_missing_is_refused():
    changes = Changes()
    StoredStreams(1, {}).save(changes, "s", parts_at(1), {})
    with pytest.raises(PriorflowError, match="missing from the daily changelog"):
        list(StoredStreams(1, {}).recover(changes.heads, {}))
    with pytest.raises(PriorflowError, match="version 99"):
        list(StoredStreams(1, {}).recover({b'["s",1]': msgspec.msgpack.encode({"version": 99})}, {}))
