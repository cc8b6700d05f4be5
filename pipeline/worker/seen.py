"""Telling new messages from those that a crash has brought round again."""

from priorflow.pipeline.kafka.records import offset_ranges
from priorflow.pipeline.worker.bundles import Bundle


class Seen:
    """The highest offset taken from each input partition.

    One number is enough, because the router never leaves a gap: whatever it sends, all earlier messages of that
    input partition are already there.
    """

    def __init__(self) -> None:
        self._since_recovery: dict[str, int] = {}
        self._recovered: dict[str, dict[str, int]] = {}  # by stream: a crash can leave some saved and some not
        self._highest: dict[str, int] = {}  # of both

    def recover(self, stream: str, seen: dict[str, int]) -> None:
        self._recovered[stream] = seen
        _raise_to(self._highest, seen)

    def of(self, stream: str) -> dict[str, int]:
        return _raise_to(dict(self._since_recovery), self._recovered.get(stream, {}))

    def is_new(self, stream: str, bundle: Bundle, row: int) -> bool:
        partition, offset, _ = bundle.places[row].item()
        origin = f"{bundle.topic_id}/{partition}"
        return bool(offset > max(self._since_recovery.get(origin, -1), self._recovered.get(stream, {}).get(origin, -1)))

    def may_repeat(self, bundle: Bundle) -> bool:
        firsts = offset_ranges(bundle.places).items()
        return any(first <= self._highest.get(f"{bundle.topic_id}/{at}", -1) for at, (first, _) in firsts)

    def remember(self, bundle: Bundle) -> None:
        reached = {f"{bundle.topic_id}/{at}": last for at, (_, last) in offset_ranges(bundle.places).items()}
        _raise_to(self._since_recovery, reached)
        _raise_to(self._highest, reached)


def _raise_to(marks: dict[str, int], others: dict[str, int]) -> dict[str, int]:
    for origin, offset in others.items():
        marks[origin] = max(offset, marks.get(origin, -1))
    return marks
