import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.learning.classifiers.interface import classifier_from_bytes, fit_classifier
from tests.learning.made_up_stories import TOPICS, accuracy, story

CLASSIFIERS = ("logistic", "naive-bayes")

INPUTS = {
    "text": lambda random, topic: story(random, topic, 20),
    "list": lambda random, topic: [*random.normal(3.0 * (np.array(TOPICS) == topic)).tolist(), None, True],
    "category": lambda random, topic: {"kind": topic, "noise": random.normal()},
    "empty cell": lambda random, topic: {name: None if name == topic else random.normal() for name in TOPICS},
    "free text": lambda random, topic: {"subject": story(random, topic, 20), "noise": random.normal()},
}


def examples(shape, count, seed):
    random = np.random.default_rng(seed)
    labels = random.choice(TOPICS, count).tolist()
    return [INPUTS[shape](random, label) for label in labels], labels


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("shape", INPUTS)
def test_it_learns_is_calibrated_and_survives_saving(shape, kind):
    classifier, calibration = fit_classifier(*examples(shape, 400, 0), kind)
    inputs, labels = examples(shape, 600, 1)
    scores = classifier.scores(inputs)
    calibrated = calibration.ratios(scores) * calibration.training_prior
    assert accuracy(classifier, inputs, labels) > 0.9
    confidence = (calibrated.max(axis=1) / calibrated.sum(axis=1)).mean()
    assert confidence == pytest.approx(accuracy(classifier, inputs, labels), abs=0.04)
    restored = classifier_from_bytes(classifier.to_bytes())
    assert np.array_equal(np.vstack([restored.scores([input]) for input in inputs]), scores)


def test_naive_bayes_is_gaussian():
    random = np.random.default_rng(0)
    labels = (random.random(3000) < 0.3).astype(int)
    numbers = random.normal(100 + labels[:, None], 1 + labels[:, None], (3000, 3))
    classifier, _ = fit_classifier(numbers.tolist(), labels.astype(str).tolist(), "naive-bayes")
    expected = GaussianNB().fit(numbers, labels).predict_proba(numbers)
    assert classifier.scores(numbers.tolist()) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("labels", ["ab", "aab", "aaaaaaabc"])
def test_a_class_may_have_one_example(kind, labels):
    for inputs in ([f"word{label}" for label in labels], [[float(ord(label)), 0.0] for label in labels]):
        classifier, _ = fit_classifier(inputs, list(labels), kind)
        assert classifier.classes == tuple(sorted(set(labels)))
        assert np.isfinite(classifier.scores(inputs)).all()


@pytest.mark.parametrize(
    ("inputs", "labels", "cause"),
    [
        (["up", "down"], "aa", "two classes"),
        (["up", [1.0]], "ab", "list of 1 features, but the model takes text"),
        (["", "..."], "ab", "no words or features"),
    ],
)
def test_examples_that_cannot_be_learnt_are_refused(inputs, labels, cause):
    with pytest.raises(PriorflowError, match=cause):
        fit_classifier(inputs, list(labels), "logistic")


@pytest.mark.parametrize(
    ("shape", "input", "cause"),
    [
        ("text", [1.0], "takes text"),
        ("list", [1.0], "takes a list of 6 features"),
        ("list", "words", "has text"),
        ("category", {"Kind": "oil"}, "none of the model's features"),
    ],
)
def test_an_input_of_another_shape_is_refused(shape, input, cause):
    classifier, _ = fit_classifier(*examples(shape, 40, 0), "logistic")
    with pytest.raises(PriorflowError, match=cause):
        classifier.check(input)


def test_a_damaged_classifier_is_refused():
    classifier, _ = fit_classifier(*examples("text", 40, 0), "logistic")
    with pytest.raises(PriorflowError, match="damaged"):
        classifier_from_bytes(classifier.to_bytes()[:-20])
