"""The class that each of a table's scores is of. Names beat positions."""

import shlex
from collections.abc import Sequence

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.spelling import class_names
from priorflow.producers.files import cells
from priorflow.producers.files.column import FEWEST_ROWS, Column, Unclear, option
from priorflow.producers.files.reading import Reading
from priorflow.producers.files.roles import Roles
from priorflow.producers.files.row_scores import Scoring
from priorflow.producers.files.score_columns import NO_SCORES, add_up, class_of, decide

_NO_AND_YES = (("false", "true"), ("no", "yes"), ("n", "y"), ("neg", "pos"), ("negative", "positive"))


def name_scores(roles: Roles, reading: Reading) -> Scoring:
    scores, classes = roles["scores"], roles.classes
    if len(scores) == 2 and not scores[0].holds_fractions and scores[1].holds_fractions and not add_up(scores):
        return _with_confidence(scores.pop(0), scores[0], classes)
    if len(scores) > 1:
        return Scoring(scores, _of_columns(roles, reading))
    first = cells.unpacked(scores[0].values[0]) if scores and scores[0].values else {}
    if isinstance(first, list):
        return Scoring(scores, _in_order(len(first), classes, reading))
    return Scoring(scores, reading.fields.classes) if isinstance(first, dict) else _of_one_probability(roles, reading)


def _of_columns(roles: Roles, reading: Reading) -> tuple[str, ...]:
    scores, classes, given = roles["scores"], roles.classes, reading.fields.classes
    named = [class_of(column, classes) for column in scores]
    if given and len(given) != len(scores):
        raise PriorflowError(f"--classes has {len(given)} names for {len(scores)} columns of scores")
    if numbered := set(named) == set(map(str, range(len(scores)))):
        scores.sort(key=lambda column: int(class_of(column, classes)))
        named.sort(key=int)
    if set(named) == set(classes) or (
        roles.headed and not (given or numbered) and (not classes or {*named} & {*classes})
    ):
        return class_names(named)
    if numbered or not roles.headed:
        return _in_order(len(scores), classes, reading) or tuple(map(str, range(len(scores))))
    if not given:
        choices = [*_orders(classes, str(scores[-1])), NO_SCORES]
        raise Unclear(f"{', '.join(map(str, scores[:3]))} look like scores, but are not named as classes", choices)
    if any(name in given and name != other for name, other in zip(named, given, strict=True)):
        raise PriorflowError(f"the scores' columns are named {named}, against the order of --classes; match them")
    return given


def _of_one_probability(roles: Roles, reading: Reading) -> Scoring:
    """It is that of one class, or else the confidence in whichever class another column predicts."""
    (score,), classes, chosen = roles["scores"], roles.classes, bool(reading.fields.scores_field)
    if len(classes) == 2 and (own := class_of(score, classes)) in classes:
        return Scoring([score], (classes[classes[0] == own], own))
    others = [column for column in roles.free("word", "number") if column.could_be_label]
    predictions = [c for c in others if c.is_prediction or (c.part == "label" and {*c.classes} & {*classes})]
    never_low = all(value >= 0.49 for value in score.values if isinstance(value, int | float))
    order = decide([score], predictions[0]) if predictions else []
    confident = never_low or (not order and any(column.classes[2:] for column in predictions[:1] + roles["label"]))
    if confident and len(predictions) == 1:
        return _with_confidence(predictions[0], score, classes)
    if len(order) == 2 and set(classes) <= set(order) and not reading.fields.classes:
        return Scoring([score], tuple(order))
    varied = predictions and predictions[0].classes[1:] and not order
    if not chosen and len(score.values) >= FEWEST_ROWS and (confident or varied):
        pairs = [option("scores", column, score) for column in (predictions or others + roles["label"])[:3]]
        alone = f"{option('scores', score)} (if it is the probability of one class)"
        raise Unclear(f"{score} may be the confidence in a predicted class", [*pairs, alone])
    return Scoring([score], _in_order(2, classes, reading))


def _with_confidence(prediction: Column, confidence: Column, classes: Sequence[str]) -> Scoring:
    known = {name.lower() for name in classes}
    new = [name for name in prediction.classes if name.lower() not in known]
    if classes and new == prediction.classes:
        raise PriorflowError(f"{prediction} predicts {prediction.classes[:5]}; spell them as in {list(classes[:5])}")
    if len(names := class_names(sorted({*classes, *new}))) < 2:
        raise PriorflowError(f"{prediction} has only one class; name them all with --classes")
    return Scoring([confidence], names, prediction)


def _in_order(width: int, classes: Sequence[str], reading: Reading) -> tuple[str, ...]:
    """Name scores that have only positions."""
    if reading.fields.classes or reading.model_names_scores:
        return tuple(classes)
    if set(classes) <= set(map(str, range(width))):
        return ()
    if width == 2 and set(classes) <= {"false", "true"}:
        return "false", "true"
    if len(classes) == width and all(name.removeprefix("-").isdecimal() for name in classes):
        return tuple(sorted(classes, key=float))
    order = tuple(sorted(classes, key=str.lower))
    if width == 2 and tuple(map(str.lower, order)) in _NO_AND_YES:
        return order
    if len(classes) != width:
        raise PriorflowError(
            f"there are scores for {width} classes, and the classes {list(order[:10])}; give --classes"
        )
    raise Unclear("the scores do not name their classes", _orders(order, "the last or only score"))


def _orders(classes: Sequence[str], last: str) -> list[str]:
    first = sorted(classes, key=str.lower)
    orders = [first, first[::-1]] if len(first) == 2 else [first]
    return [
        f"--classes {shlex.quote(','.join(names))} (if in this order, with {last} for {names[-1]!r})"
        for names in orders
    ]
