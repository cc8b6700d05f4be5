"""The ways in which a message can lay out its scores: by name, as a list, or as one probability."""

import reprlib
from collections.abc import Iterable

from priorflow.pipeline.messages.refusals import BadMessage
from priorflow.pipeline.messages.wire import Scores

# The scores' names as they were spelt, or the length of their list, or ONE_PROBABILITY; None without scores.
Layout = tuple[str, ...] | int | str | None

ONE_PROBABILITY = "one probability"


def layout_of(scores: Scores | None) -> Layout:
    if isinstance(scores, dict):
        return tuple(scores)
    return None if scores is None else len(scores) if isinstance(scores, list) else ONE_PROBABILITY


def values_of(scores: Scores | None) -> Iterable[float]:
    if isinstance(scores, dict):
        return scores.values()
    return () if scores is None else scores if isinstance(scores, list) else (1.0 - scores, scores)


def width_of(layout: Layout) -> int:
    return len(layout) if isinstance(layout, tuple) else 2 if isinstance(layout, str) else layout or 0


def names_of(layout: Layout, classes: tuple[str, ...]) -> tuple[str, ...]:
    """Name scores that have no names after `classes`, or else by their positions.

    >>> names_of(ONE_PROBABILITY, ("ok", "fraud")), names_of(3, ())
    (('ok', 'fraud'), ('0', '1', '2'))
    """
    if layout is None or isinstance(layout, tuple):
        return layout or ()
    if layout == ONE_PROBABILITY and len(classes) > 2:
        raise BadMessage("scores", f"one probability cannot score {len(classes)} classes")
    if classes and (width := width_of(layout)) != len(classes):
        raise BadMessage("scores", f"it has {width} scores for the {len(classes)} classes {reprlib.repr(classes)}")
    return classes or tuple(map(str, range(width_of(layout))))


def named_scores(scores: Scores, classes: tuple[str, ...]) -> dict[str, float]:
    return dict(zip(names_of(layout_of(scores), classes), values_of(scores), strict=True))
