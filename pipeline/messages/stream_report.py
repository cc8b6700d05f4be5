"""What the engine knows about a stream. It is published to `PREFIX.priors` and feeds the metrics and charts."""

import msgspec

from priorflow.pipeline.messages.summary import Summary


class ChangePoint(msgspec.Struct, frozen=True):
    event: int  # how many of the stream's events came before it was detected
    time: float | None


class StreamReport(msgspec.Struct, frozen=True):
    stream: str
    time: float | None  # of the stream's latest event, in Unix seconds
    events: int
    model: str | None  # None, with empty priors, until the stream has one
    prior: dict[str, float]  # the mix behind the last few hundred events; each prediction has the one that was applied
    low: dict[str, float]  # its 90% interval
    high: dict[str, float]
    training_prior: dict[str, float]
    trust: float
    notice: str | None  # what the owner should know, such as "retrain"
    change_points: int
    last_change_point: ChangePoint | None
    changed: int  # predictions whose label the adjustment changed
    labels: int  # examples that a model could be scored on
    adjusted_correct: int  # of those, as served if the label came by id; otherwise as answered when it came
    unadjusted_correct: int
    labels_today: int
    daily_f1: float | None  # on the labels of the latest finished day that had any, before learning from them
    trainings: int
    trained_at: float | None  # event time of the daily model's training
    learner: str | None = None  # that retrains it daily
    summary: Summary | None = None  # of the present period or, while that has only just begun, the one before
