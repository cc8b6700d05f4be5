"""Writing predictions as JSON, a batch at a time."""

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec

from pipeline.arrays import Floats, Ints
from pipeline.messages import Message, Prediction
from pipeline.priors.trackers import Tracked

_encode = msgspec.json.Encoder().encode


def encode_predictions(
    events: Sequence[Message], tracked: Tracked, unadjusted: Ints, classes: tuple[str, ...], model: str
) -> list[bytes]:
    by_class = _by_class(classes)
    predictions = map(
        Prediction,
        [event.id for event in events],
        [event.stream for event in events],
        [event.time for event in events],
        [classes[column] for column in tracked.chosen.tolist()],
        by_class(tracked.probabilities),
        by_class(tracked.priors),
        [classes[column] for column in unadjusted.tolist()],
        repeat(model),
    )
    return list(map(_encode, predictions))


def encode_no_prediction(event: Message, reason: str) -> bytes:
    return _encode(Prediction(event.id, event.stream, event.time, None, {}, {}, None, None, reason))


@functools.lru_cache(maxsize=256)
def _by_class(classes: tuple[str, ...]) -> Callable[[Floats], Iterable[Any]]:
    """Return a function from a matrix to one JSON object per row."""
    keys = {f"column{column}": name for column, name in enumerate(classes)}
    try:
        row_type = msgspec.defstruct("ByClass", list(keys), rename=keys, gc=False)
    except ValueError:  # a Struct is much the quicker, but its keys cannot hold what JSON escapes
        return lambda matrix: (dict(zip(classes, row, strict=True)) for row in matrix.tolist())
    return lambda matrix: map(row_type, *matrix.T.tolist())
