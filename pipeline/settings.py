"""The choices of method that every command shares."""

from dataclasses import dataclass

TRACKERS = ("adaptive", "none", "confusion", "bem", "oem", "transfer")
LEARNERS = ("adaptive", "strawman", "window", "tix")
OBJECTIVES = ("accuracy", "f1")
DEFAULT_LABEL_WAIT = 30 * 86_400.0


@dataclass(frozen=True)
class Settings:
    tracker: str = "adaptive"
    forgetting: float = 0.01  # alpha of `oem` and `transfer`
    window: int | None = None  # events that `transfer`, `bem` and `confusion` look back on; each has a default
    objective: str = "accuracy"
    positive: str | None = None
    learner: str | None = None  # unset: `adaptive`, unless the model holds a classifier, which then stays
    labels_per_day: int = 100
    window_days: int = 7  # W of the `window` learner
    past_models: int = 16  # L of `tix`
    summary_period: float = 3600.0  # seconds of event time, as is the next
    label_wait: float | None = None  # unset, labels are not joined to events by id
    unlabelled: str | None = None  # the class of an event that has no label when its wait ends
