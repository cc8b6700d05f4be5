"""The choices of method that every command shares."""

from dataclasses import dataclass

TRACKERS = ("adaptive", "none", "confusion", "bem", "oem", "transfer")
LEARNERS = ("adaptive", "strawman", "window", "tix")
OBJECTIVES = ("accuracy", "f1")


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
