"""One stream's daily learning: when to retrain, on which days, and what to save."""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import msgspec

from priorflow.pipeline.learning.classifiers.interface import Classifier, classifier_from_bytes
from priorflow.pipeline.learning.clock import SECONDS_PER_DAY, Clock, day_of
from priorflow.pipeline.learning.days import BYTES_PER_EXAMPLE, Day, DaySummary, Sample
from priorflow.pipeline.learning.encoders.features import check_shape, shape_of
from priorflow.pipeline.learning.learners.adaptive_learner import fit_adaptive
from priorflow.pipeline.learning.learners.tix import PaperLearner, fit_paper
from priorflow.pipeline.messages.wire import Input
from priorflow.pipeline.priors.calibration import Calibration
from priorflow.pipeline.settings import Settings

EXAMPLES_PER_DAY = 2_000  # kept of one day, unless the quota is greater
FULL_DAYS_KEPT = 3  # past days are kept up to the examples and bytes of this many full days,
MOST_DAYS = 120  # and up to this number
MOST_CLASSES = 128  # in one model: the most frequent


class DailyModel(msgspec.Struct, frozen=True, dict=True):
    """A trained model in its saved form. Its pieces are decoded when first used, so that recovery is quick."""

    name: str
    trained_at: float | None
    packed_classifier: bytes
    packed_calibration: bytes

    @cached_property
    def classifier(self) -> Classifier:
        return classifier_from_bytes(zlib.decompress(self.packed_classifier))

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.from_bytes(self.packed_calibration)


class _Index(msgspec.Struct):
    clock: Clock = msgspec.field(default_factory=Clock)
    days: list[DaySummary] = []  # the most recent first
    shape: str | int | None = None
    untrained: bool = False  # labels have come since the last training, or another day has become the newest
    undated_day: int = 0  # numbers the days of a stream without times


class DailyLearner:
    """Keeps one stream's examples by day, and says when to `train`.

    That is when a day's labels reach the quota, each time they double, and when a day ends with labels not yet learnt.
    Days are dropped by their number and size, never by their age, so no date can empty the store.
    """

    def __init__(self, settings: Settings, parts: Mapping[str, bytes]) -> None:
        self._settings = settings
        self._kind = settings.learner or "adaptive"
        self._paper_learner = PaperLearner.from_settings(settings)
        self._days_needed = self._paper_learner.days_needed if self._paper_learner else None  # None for all
        self._day_size = max(EXAMPLES_PER_DAY, settings.labels_per_day)
        self._saved = {name: parts[name] for name in ("index", "model") if name in parts}
        self._index = msgspec.msgpack.decode(parts["index"], type=_Index) if "index" in parts else _Index()
        self._days = {day.number: Day(day, parts[f"day/{day.number}"]) for day in self._index.days}
        self._time = math.nan
        self.model = msgspec.msgpack.decode(parts["model"], type=DailyModel) if "model" in parts else None

    @property
    def day(self) -> int | None:
        return self._index.clock.day

    @property
    def labels_today(self) -> int:
        today = self._days.get(self._today)
        return today.summary.seen if today else 0

    def check(self, input: Input, label: str | None = None) -> None:
        """Refuse an input unlike the stream's earlier ones. Any label will do: a model takes the commonest classes."""
        if self._index.shape is not None:
            check_shape(input, self._index.shape)

    def advance(self, time: float) -> bool:
        """Hear the time of a message, before it is scored. True means that `train` is due."""
        self._time = time
        if not self._index.clock.advance(time):
            return False
        self._sort_days()
        return self._index.untrained

    def add(self, time: float, input: Input, label: str) -> bool:
        """File an example under its own day. True means that `train` is due."""
        self.check(input)
        index, quota = self._index, self._settings.labels_per_day
        if not math.isnan(time):
            index.clock.forgive_late_label()
        elif self.day is None and self.labels_today >= quota:
            index.undated_day += 1
        number = self._today if math.isnan(time) else day_of(time)
        day = self._days.get(number) or self._open_day(number)
        day.add(input, label, self._day_size)
        index.shape, index.untrained, self._time = shape_of(input), True, time
        quotas, beyond = divmod(day.summary.seen, quota)
        return not beyond and quotas.bit_count() == 1

    def remove(self, time: float, input: Input, label: str) -> None:
        """Take back an example, if it is still kept."""
        if not math.isnan(time):
            self._index.clock.forgive_late_label()
        days = self._days.values() if math.isnan(time) else filter(None, [self._days.get(day_of(time))])
        self._index.untrained |= any(day.remove(input, label) for day in days)

    def train(self) -> None:
        """Replace `model`."""
        self._index.untrained = False
        self._drop_old_days(slack=1)
        days = [self._days[summary.number] for summary in self._index.days if summary.kept]
        samples = _without_rarest_classes([day.sample() for day in days[: self._days_needed]])
        if not samples:
            return
        if self._paper_learner:
            classifier, calibration = fit_paper(self._paper_learner, samples, self._settings.tracker == "none")
        else:
            classifier, calibration = fit_adaptive(samples)
        plain = classifier.to_bytes()
        name = f"{self._kind}-{hashlib.sha256(plain).hexdigest()[:10]}"
        time = None if math.isnan(self._time) else self._time
        if time is not None and self.day is not None and day_of(time) != self.day:
            time = float(self.day * SECONDS_PER_DAY)  # the message that set off the training was late or a stray
        self.model = DailyModel(name, time, zlib.compress(plain, 1), calibration.to_bytes())
        self._saved["model"] = msgspec.msgpack.encode(self.model)

    def parts(self) -> dict[str, bytes]:
        """The whole state. A piece that has not changed is the same object as before."""
        index = msgspec.msgpack.encode(self._index)
        if index != self._saved.get("index"):
            self._saved["index"] = index
        return self._saved | {f"day/{number}": day.to_bytes() for number, day in self._days.items()}

    @property
    def _today(self) -> int:
        return self._index.undated_day if self.day is None else self.day

    def _open_day(self, number: int) -> Day:
        self._drop_old_days(slack=2)
        day = self._days[number] = Day(DaySummary(number))
        self._index.days.append(day.summary)
        self._sort_days()
        return day

    def _sort_days(self) -> None:
        """The newest first. A day beyond the clock goes last: it is a stray, or moves up when the clock arrives."""
        index, newest = self._index, self._index.days[:1]
        index.days.sort(key=lambda day: (day.number > self._today, -day.number))
        index.untrained |= index.days[:1] != newest

    def _drop_old_days(self, slack: int) -> None:
        """Between trainings there is slack, so that a day which has just begun is not dropped for lack of room."""
        days, room = self._index.days, slack * FULL_DAYS_KEPT * self._day_size
        while len(days) > slack * (self._days_needed or 1) and (
            len(days) > slack * MOST_DAYS
            or sum(day.kept for day in days) > room
            or sum(day.size for day in days) > room * BYTES_PER_EXAMPLE
        ):
            del self._days[days.pop().number]


def make_learner(settings: Settings, parts: Mapping[str, bytes] | None = None) -> DailyLearner:
    """Start a learner, or restore one from `parts`, which may have been saved under other settings."""
    return DailyLearner(settings, parts or {})


def _without_rarest_classes(samples: list[Sample]) -> list[Sample]:
    counts = Counter(label for sample in samples for label in sample.labels)
    if len(counts) <= MOST_CLASSES:
        return samples
    common = dict(counts.most_common(MOST_CLASSES))
    kept = [[example for example in zip(*sample, strict=True) if example[1] in common] for sample in samples]
    return [Sample([input for input, _ in day], [label for _, label in day]) for day in kept if day]
