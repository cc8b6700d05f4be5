"""What can be chosen about each source. Only the standard library, since `--help` imports this."""

from dataclasses import dataclass

DRIFTS = ("day-night", "ramp", "sine", "square", "jumps", "bursts", "shifted", "steady")
NEWS_DRIFTS = ("all", "priors", "themes", "fickle", "steady")
LABEL_USES = ("hide", "after", "teach")

DAY = 86_400
FIRST_MIDNIGHT = 1_767_225_600  # 2026-01-01, where synthetic streams start


@dataclass(frozen=True)
class Traffic:
    """A synthetic stream of scores or features."""

    drift: str = DRIFTS[0]
    classes: tuple[str, ...] = ("car", "truck")
    events: int = 40_000  # over all streams
    streams: int = 1
    period: int = 2_000  # a stream's events per day
    separation: float = 1.5  # standard deviations between any two classes' means
    emit: str = "scores"
    late_labels: float = 0.0
    label_delay: int = 200  # a stream's events between an event and its late label
    holdout_size: int | None = None
    seed: int = 0


@dataclass(frozen=True)
class Sampling:
    """Which of a day's stories are sent, and which are labelled."""

    labels_per_day: int = 100
    stories_per_day: int | None = None
    days: int | None = None
    hindsight: bool = False
    seed: int = 0


@dataclass(frozen=True)
class Spelling:
    """How a file is written. None leaves it to what the file shows."""

    encoding: str = "utf-8"
    date_order: str | None = None  # dmy, mdy or ymd
    decimal: str | None = None  # point or comma


@dataclass(frozen=True)
class Pace:
    """With neither, a replay runs flat out."""

    rate: float | None = None  # messages a second
    speed: float | None = None  # multiple of event time
