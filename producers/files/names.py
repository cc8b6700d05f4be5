"""What the name of a column or a field says of its part in a message."""

import re

PROBABILITY = {"p", "prob", "probs", "proba", "probas", "probability", "probabilities", "score", "scores"}
PROBABILITY |= {"conf", "confidence", "softmax", "logit", "logits"}
PREDICTION = {"pred", "preds", "predict", "predicted", "prediction", "predictions", "hat", "yhat"}
TRUTH = {"true", "truth", "actual", "gold"}
LABEL = {"label", "labels", "target", "class", "y"} | TRUTH
ROW_NUMBERS = ("index", "level_0", "unnamed:_0", "__index_level_0__")  # as pandas saves them
USUAL = {
    "id": ("id", "event_id", "row_id", "uuid"),
    "stream": ("stream",),
    "time": ("timestamp", "datetime", "date_time", "event_time", "date", "time", "ts", "created_at"),
    "features": ("features",),
    "text": ("text", "body", "content", "message", "review", "comment", "tweet", "sentence", "document"),
}


def key_of(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)}


def part_named(name: str) -> str | None:
    """Return a part of a message, or `prediction`.

    >>> [part_named(name) for name in ("y_pred_proba", "PredictedClass", "y_true", "travel_class", "Date")]
    ['scores', 'prediction', 'label', None, 'time']
    """
    words = words_of(name)
    if words & (PROBABILITY | PREDICTION):
        return "scores" if words & PROBABILITY else "prediction"
    if words & LABEL and words <= LABEL | {"ground", "test", "name"}:
        return "label"
    return next((part for part, usual in USUAL.items() if key_of(name) in usual), None)
