"""Names beat positions."""

import pandas as pd
import pytest

from priorflow import PriorflowError, PriorTracker

EVEN = {"good": 0.5, "spam": 0.5}


@pytest.mark.parametrize(
    "scores",
    [
        pd.Series({"spam": 0.9, "good": 0.1}),
        pd.DataFrame({"p_spam": [0.9], "p_good": [0.1]}),
        pd.DataFrame({"Spam_probability": [0.9], "Good_probability": [0.1]}),
    ],
)
def test_scores_named_after_the_classes_may_be_in_any_order(scores):
    assert PriorTracker(EVEN).adjust(scores).labels == "spam"


def test_a_name_in_the_wrong_place_is_refused_if_the_others_say_nothing():
    with pytest.raises(PriorflowError, match="Only some of the columns"):
        PriorTracker(EVEN).adjust(pd.DataFrame({"spam": [0.9], "rest": [0.1]}))


def test_a_holdouts_classes_follow_its_columns():
    scores = pd.DataFrame({"p_spam": [0.9, 0.2] * 50, "p_good": [0.1, 0.8] * 50})
    tracker = PriorTracker.from_holdout(scores, ["spam", "good"] * 50)
    assert tracker.classes.tolist() == ["spam", "good"]
    assert tracker.adjust([0.9, 0.1]).labels == "spam"


@pytest.mark.parametrize("missing", [pd.NA, None, float("nan")])
def test_a_missing_label_is_named(missing):
    with pytest.raises(PriorflowError, match="label of row 2 is missing"):
        PriorTracker.from_holdout([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], pd.Series(["a", "b", missing], dtype=object))
