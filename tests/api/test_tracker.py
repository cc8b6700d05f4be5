import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from priorflow import PriorflowError, PriorTracker
from tests.priors.streams import clock, draw, steady

NAMES = np.array(["car", "truck"])


class Frame:
    """As much of a data frame as the tracker looks at."""

    def __init__(self, values, columns):
        self.values, self.columns = values, columns

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.fixture
def holdout():
    return draw(np.random.default_rng(0), steady([1, 1], 2000))


@pytest.fixture
def scores():
    return draw(np.random.default_rng(1), steady([1, 9], 600))[0]


def test_one_row_at_a_time_equals_many(holdout, scores):
    bulk = PriorTracker.from_holdout(holdout[0], NAMES[holdout[1]])
    single, times = bulk.copy(), clock(len(scores))
    expected = bulk.adjust(scores, times)
    rows = [single.adjust(row, time) for row, time in zip(scores.tolist(), times, strict=True)]
    for wanted, found in zip(expected, zip(*rows, strict=True), strict=True):
        np.testing.assert_array_equal(found, wanted)
    low, high = bulk.interval
    assert low[1] < bulk.prior[1] < high[1]
    assert bulk.prior[1] == pytest.approx(0.9, abs=0.05)
    assert bulk.trust > 0.9


def test_every_spelling_of_time_gives_the_same(scores):
    seconds = clock(len(scores)).round()
    moments = [datetime.fromtimestamp(second, UTC) for second in seconds]
    expected = PriorTracker([1, 1]).adjust(scores, seconds).priors
    for times in (seconds * 1000, seconds.astype("datetime64[s]"), moments, [when.isoformat() for when in moments]):
        np.testing.assert_array_equal(PriorTracker([1, 1]).adjust(scores, times).priors, expected)
    assert (PriorTracker([1, 1]).adjust(scores).priors != expected).any()


def test_named_columns_may_come_in_any_order(holdout, scores):
    plain = PriorTracker.from_holdout(holdout[0], NAMES[holdout[1]])
    named = PriorTracker.from_holdout(Frame(holdout[0][:, ::-1], ["truck", "car"]), NAMES[holdout[1]])
    np.testing.assert_array_equal(named.adjust(Frame(scores, ["car", "truck"])).labels, plain.adjust(scores).labels)


def test_labels_teach_however_they_are_spelt(holdout):
    biased, labels = holdout[0] * [20, 1], holdout[1]
    results = []
    for spelt in (labels, labels.astype(float), labels.astype(str)):
        tracker = PriorTracker([1, 1])
        tracker.learn(biased, spelt)
        results.append(tracker.adjust([20, 1]).probabilities[0])
    assert results[0] == results[1] == results[2] == pytest.approx(0.5, abs=0.15)


def test_confirmed_cases_alone_are_set_aside_and_named():
    scores, labels = draw(np.random.default_rng(2), steady([9, 1], 4000), trained=[9, 1])
    taught = PriorTracker({"car": 0.9, "truck": 0.1})
    untaught, trucks = taught.copy(), np.flatnonzero(labels[:2000])
    for tracker in (taught, untaught):
        tracker.adjust(scores[:2000])
    taught.learn(scores[trucks], NAMES[labels[trucks]])
    assert (taught.ignored_labels, untaught.ignored_labels) == (["truck"], [])
    np.testing.assert_allclose(*(tracker.adjust(scores[2000:]).probabilities for tracker in (taught, untaught)))


def test_a_positive_class_is_chosen_below_one_half():
    assert PriorTracker({"no": 0.5, "yes": 0.5}, positive="yes").adjust([0.55, 0.45]).labels == "yes"


def test_a_class_missing_from_the_holdout_is_warned_of(holdout):
    with pytest.warns(UserWarning, match="'bus'"):
        PriorTracker.from_holdout(np.c_[holdout[0], np.zeros(2000)], NAMES[holdout[1]], classes=[*NAMES, "bus"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tracker: tracker.adjust([[0.5, 0.5], [-1, 2]]), "Row 1.*logits"),
        (lambda tracker: tracker.adjust([0.2, 0.3, 0.5]), "each of the 2 classes"),
        (lambda tracker: tracker.adjust(0.2), "each of the 2 classes"),
        (lambda tracker: tracker.adjust([[0.5, 0.5], [1]]), "array of numbers"),
        (lambda tracker: tracker.adjust(np.ones((3, 2)), [1, 2]), "2 times for 3 rows"),
        (lambda tracker: tracker.adjust([0.5, 0.5], "noon"), "'noon' is not ISO 8601"),
        (lambda tracker: tracker.learn([0.5, 0.5], "bus"), "'bus' is not one of"),
        (lambda tracker: tracker.learn([0.5, 0.5], np.nan), "no label"),
        (lambda tracker: tracker.learn(np.ones((3, 2)), ["car"]), "1 labels for 3 rows"),
        (lambda _: PriorTracker([1, 1], classes=["a", "a"]), "2 different names"),
        (lambda _: PriorTracker([1, 1], method="magic"), "Choose from adaptive"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    tracker = PriorTracker({"car": 0.5, "truck": 0.5})
    before = tracker.interval
    with pytest.raises(PriorflowError, match=message):
        call(tracker)
    np.testing.assert_array_equal(tracker.interval, before)


def test_imports_load_only_what_is_used():
    code = """
import sys, priorflow
assert "numpy" not in sys.modules
priorflow.PriorTracker([1, 1]).adjust([1, 2])
assert "sklearn" not in sys.modules
priorflow.PriorAdjustedClassifier
assert not {"faust", "aiokafka", "confluent_kafka"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_series_of_counts_is_matched_to_the_columns_by_name():
    counts = pytest.importorskip("pandas").Series(["truck"] * 3 + ["car"]).value_counts()
    assert PriorTracker(counts, classes=NAMES).training_prior == pytest.approx([0.25, 0.75])
    assert "{'car': 0.25, 'truck': 0.75}" in repr(PriorTracker(counts.sort_index()))
    with pytest.raises(PriorflowError, match="`classes`"):
        PriorTracker(counts)


def test_labels_that_may_not_be_column_numbers_need_classes(holdout):
    with pytest.raises(PriorflowError, match="2 classes and the scores 3 columns"):
        PriorTracker.from_holdout(np.c_[holdout[0], np.zeros(2000)], holdout[1] + 1)


def test_a_holdout_of_single_probabilities_is_told_what_to_give(holdout):
    with pytest.raises(PriorflowError, match="1 - p, p"):
        PriorTracker.from_holdout(holdout[0][:, 1], holdout[1])
