"""A stream's state as named pieces of bytes, and back, perhaps under other settings."""

from collections.abc import Mapping

import msgspec
import numpy as np

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.stream import Stream
from priorflow.pipeline.engine.tally import Tally
from priorflow.pipeline.engine.warmup import WarmUp
from priorflow.pipeline.settings import Settings
lazy from priorflow.pipeline.learning.daily_learner import make_learner

TRACKING = "tracking"  # changes with every event
ASSUMED_MODEL = "assumed-model"  # made by a warm-up
_DAILY = "daily/"


class _Tracking(msgspec.Struct):
    tally: Tally
    classes: tuple[str, ...] = ()
    signature: str = ""
    state: bytes = b""
    prior: list[float] = []  # what carries over when the signature changes
    warm_up: bytes | None = None


def save(stream: Stream) -> dict[str, bytes]:
    tracking = _Tracking(stream.tally)
    if predictor := stream.predictor:
        tracking.classes, tracking.signature = predictor.model.classes, predictor.signature
        tracking.state = stream.state.astype("<f8").tobytes()
        tracking.prior = predictor.tracker.estimate(stream.state).prior.tolist()
    elif stream.warm_up:
        tracking.classes, tracking.warm_up = stream.warm_up.classes, stream.warm_up.sample.astype("<f8").tobytes()
    daily = stream.learner.parts() if stream.learner else {}
    return {TRACKING: msgspec.msgpack.encode(tracking), **stream.kept} | {_DAILY + name: daily[name] for name in daily}


def restore(
    name: str, parts: Mapping[str, bytes], settings: Settings, fixed: Predictor | None
) -> tuple[Stream, str | None]:
    """Return the stream, and what had to be reset because the model or the settings differ."""
    tracking = msgspec.msgpack.decode(parts[TRACKING], type=_Tracking)
    stream = Stream(name, tracking.tally, kept={part: parts[part] for part in parts if part != TRACKING})
    daily = [part for part in parts if part.startswith(_DAILY)]
    has_classifier = fixed is not None and fixed.model.classifier is not None

    predictor = fixed
    # While a given classifier serves alone, the examples stay in `kept` for a later start that learns again.
    if settings.learner if has_classifier else daily:
        stream.learner = make_learner(
            settings, {part.removeprefix(_DAILY): stream.kept.pop(part) for part in daily} or None
        )
        predictor = stream.daily_predictor(settings) or (fixed if has_classifier else None)
    elif fixed is None and ASSUMED_MODEL in parts:
        predictor = Predictor(settings, Model.from_bytes(parts[ASSUMED_MODEL], f"the state of stream {name!r}"))
    elif fixed is None and tracking.warm_up is not None:
        sample = np.frombuffer(tracking.warm_up, "<f8").reshape(-1, len(tracking.classes))
        stream.warm_up = WarmUp(tracking.classes, sample)

    stream.predictor = predictor
    if predictor is None:
        return stream, "their model is no longer given, so their priors start again" if tracking.signature else None
    if predictor.signature == tracking.signature:
        stream.state = np.frombuffer(tracking.state, "<f8").astype(float)
        return stream, None
    if not tracking.signature:
        stream.state = predictor.tracker.start()
        return stream, None
    stream.state = predictor.resume_from_prior(tracking.classes, tracking.prior)
    if set(tracking.classes).isdisjoint(predictor.model.classes):
        return stream, "the classes are all new, so their priors, trust and cycles start again"
    return (
        stream,
        "the model or the tracker differs, so their priors carry over, and their trust and cycles start again",
    )
