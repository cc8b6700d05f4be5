"""A stream's running counts: how much the adjustment changes, and how well it does on labels."""

import msgspec

from priorflow.pipeline.learning.clock import day_of

_DAYS_KEPT = 8


class Day(msgspec.Struct, array_like=True):
    labels: int = 0
    # By class: [labelled as it and predicted as it, labelled as it, predicted as it]
    outcomes: dict[str, list[int]] = {}


class Tally(msgspec.Struct):
    time: float | None = None  # of the latest event
    events: int = 0
    changed: int = 0
    labels: int = 0
    adjusted_correct: int = 0
    unadjusted_correct: int = 0
    trainings: int = 0
    days: dict[int, Day] = {}

    def count_events(self, count: int, changed: int, latest: float | None) -> None:
        self.events += count
        self.changed += changed
        self.time = latest

    def count_label(self, time: float | None, label: str, adjusted: str, unadjusted: str, times: int) -> None:
        """`times` is 1, or -1 to take a label back."""
        self.labels += times
        self.adjusted_correct += times * (adjusted == label)
        self.unadjusted_correct += times * (unadjusted == label)
        number = day_of(time)
        if number not in self.days:
            if times < 0:
                return
            if len(self.days) == _DAYS_KEPT:  # the farthest goes, so that a stray date cannot push out the present
                del self.days[max(self.days, key=lambda kept: abs(kept - number))]
            self.days[number] = Day()
        day = self.days[number]
        day.labels += times
        hits_and_labels = day.outcomes.setdefault(label, [0, 0, 0])
        hits_and_labels[0] += times * (adjusted == label)
        hits_and_labels[1] += times
        day.outcomes.setdefault(adjusted, [0, 0, 0])[2] += times

    @property
    def labels_today(self) -> int:
        return self.days.get(day_of(self.time), Day()).labels

    def daily_f1(self, positive: str | None) -> float | None:
        """F1 of the latest finished day with labels."""
        today = day_of(self.time)
        finished = (self._f1(number, positive) for number in sorted(self.days, reverse=True) if number < today)
        return next((f1 for f1 in finished if f1 is not None), None)

    def f1_by_day(self, positive: str | None) -> dict[int, float]:
        return {number: f1 for number in self.days if (f1 := self._f1(number, positive)) is not None}

    def _f1(self, day: int, positive: str | None) -> float | None:
        """The positive class's, or else the mean over classes."""
        counts = [row for name, row in self.days[day].outcomes.items() if positive in (None, name) and sum(row) > 0]
        if not counts:
            return None
        return sum(2 * hits / (labelled + predicted) for hits, labelled, predicted in counts) / len(counts)
