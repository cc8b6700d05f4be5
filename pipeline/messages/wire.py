"""One message and one prediction, as they are written."""

import msgspec

Id = str | int | float | None
Cell = float | str | bool | None
Input = str | list[Cell] | dict[str, Cell]
Scores = dict[str, float] | list[float] | float


class WireMessage(msgspec.Struct, gc=False, omit_defaults=True):
    """An event, or with a label an example. It has scores, features or text, unless it is a label by id."""

    id: Id = None
    stream: str | int | None = None
    time: float | str | None = None
    label: str | int | float | bool | None = None
    scores: Scores | None = None
    features: list[Cell] | dict[str, Cell] | None = None
    text: str | None = None

    def with_label(self, label: str | None) -> WireMessage:
        return WireMessage(self.id, self.stream, self.time, label, self.scores, self.features, self.text)


class Prediction(msgspec.Struct, gc=False, omit_defaults=True):
    """The answer to one event. Until its stream has a model, `label` is null and `reason` says why."""

    id: Id
    stream: str
    time: float | None
    label: str | None
    probabilities: dict[str, float]
    prior: dict[str, float]
    unadjusted_label: str | None
    model: str | None
    reason: str | None = None
