"""What was true of a stream in one period. docs/summaries.md describes the fields."""

import msgspec

OTHER = "(other)"  # stands for every class that the model lacks


class Interval(msgspec.Struct, frozen=True):
    """An estimate with its 90% interval."""

    estimate: float
    low: float
    high: float


class Summary(msgspec.Struct, frozen=True):
    stream: str
    start: float | None  # Unix seconds; None for events that came before any had a time
    end: float | None
    events: int
    labels: int
    model: str  # the one that answered the period's last event
    shares: dict[str, Interval]
    accuracy: Interval
    unadjusted_accuracy: float
    gain: Interval | None  # this and the next two need labels whose served prediction is known
    precision: dict[str, float | None] | None
    recall: dict[str, float | None] | None
    retrain: bool
    why: str | None
    notice: str | None
