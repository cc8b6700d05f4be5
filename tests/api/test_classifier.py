import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from priorflow import PriorAdjustedClassifier

ORDER_MATTERS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "each row is adjusted to the class mix of the rows before it",
)


@parametrize_with_checks(
    [PriorAdjustedClassifier(), PriorAdjustedClassifier(GaussianNB())], expected_failed_checks=lambda _: ORDER_MATTERS
)
def test_scikit_learn_s_conventions(estimator, check):
    check(estimator)


def vehicles(seed, trucks, rows=2000):
    rng = np.random.default_rng(seed)
    is_truck = rng.random(rows) < trucks
    return rng.normal(is_truck[:, None], size=(rows, 2)), np.where(is_truck, "truck", "car")


@pytest.mark.parametrize(
    "estimator", [GaussianNB(), LinearSVC(), FrozenEstimator(LogisticRegression().fit(*vehicles(2, 0.2)))], ids=repr
)
def test_it_beats_the_classifier_when_the_mix_changes(estimator):
    model = PriorAdjustedClassifier(estimator).fit(*vehicles(0, 0.2))
    night = vehicles(1, 0.9)
    assert model.score(*night) > model.estimator_.score(*night) + 0.3


def test_track_moves_on_where_predict_does_not():
    model = PriorAdjustedClassifier().fit(*vehicles(0, 0.2))
    inputs, labels = vehicles(1, 0.9)
    expected = model.predict_proba(inputs)
    assert model.tracker_.prior[1] == pytest.approx(0.2, abs=0.03)
    np.testing.assert_allclose(np.vstack([model.track(part).probabilities for part in np.split(inputs, 8)]), expected)
    assert model.learn(inputs[:50], labels[:50]).tracker_.prior[1] == pytest.approx(0.9, abs=0.07)


def test_a_text_pipeline():
    texts, labels = ["profit rose", "wheat crop", "net profit", "corn crop"] * 10, ["earn", "grain"] * 20
    model = PriorAdjustedClassifier(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, labels)
    assert model.predict(["the crop", "a profit"]).tolist() == ["grain", "earn"]
