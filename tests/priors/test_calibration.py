import msgspec
import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated, fit_calibration
from tests.priors.streams import Stream, calibration_for, draw, steady


def features(rng, share, rows):
    """Six noisy copies of one measurement, which make naive Bayes far too sure."""
    labels = (rng.random(rows) < share).astype(int)
    return rng.normal(2.0 * labels)[:, None] + 0.3 * rng.standard_normal((rows, 6)), labels


@pytest.mark.parametrize(("rows", "tolerance"), [(200, 0.12), (5000, 0.04)])
@pytest.mark.parametrize(
    "classifier",
    [
        LogisticRegression(),
        LogisticRegression(class_weight="balanced"),
        GaussianNB(),
        RandomForestClassifier(10, random_state=0),
        KNeighborsClassifier(5),
    ],
    ids=repr,
)
def test_any_classifier_s_scores_give_the_right_prior(rng, classifier, rows, tolerance):
    classifier.fit(*features(rng, 0.2, 1000))
    holdout, labels = features(rng, 0.2, rows)
    stream = Stream(fit_calibration(classifier.predict_proba(holdout), labels))
    inputs, labels = features(rng, 0.6, 5000)
    scores = classifier.predict_proba(inputs)
    tracked = stream.run(scores)
    assert tracked.priors[2000:, 1].mean() == pytest.approx(0.6, abs=tolerance)
    assert (tracked.chosen == labels).mean() > (scores.argmax(axis=1) == labels).mean() - 0.01


def test_it_undoes_a_temperature_and_class_weights(rng):
    exact, labels = draw(rng, steady([7, 2, 1], 20_000), trained=[7, 2, 1])
    distorted = exact**2.5 * [1, 4, 9]
    calibration = fit_calibration(distorted, labels)
    assert np.abs(Stream(calibration, "none").run(distorted).probabilities - exact).mean() < 0.005
    np.testing.assert_allclose(calibration.training_prior, [0.7, 0.2, 0.1], atol=0.01)


def test_a_small_holdout_rarely_moves_the_decisions_of_a_calibrated_classifier(rng):
    scores = draw(rng, steady([1, 1], 2000))[0]
    chosen = [Stream(calibration_for(rng, rows=200), "none").run(scores).chosen for _ in range(20)]
    assert (chosen != scores.argmax(axis=1)).mean() < 0.005


def test_scores_with_few_values_still_fill_several_cells(rng):
    votes = rng.choice([0, 1, 2, 3], 2000, p=[0.7, 0.26, 0.03, 0.01]) / 7
    calibration = assume_calibrated([0.95, 0.05], np.c_[1 - votes, votes])
    assert np.count_nonzero(calibration.cell_counts.sum(axis=1)) == 4


def test_weights_count_as_rows(rng):
    scores, labels = draw(rng, steady([1, 3], 300))
    weights = rng.integers(4, size=300)
    weighted = fit_calibration(scores, labels, weights)
    repeated = fit_calibration(scores.repeat(weights, axis=0), labels.repeat(weights))
    np.testing.assert_allclose(weighted.ratios(scores), repeated.ratios(scores), rtol=1e-3)


def test_a_holdout_without_errors_claims_no_certainty():
    labels = np.arange(40) % 2
    tracked = Stream(fit_calibration(np.eye(2)[labels], labels), "none").run(np.eye(2))
    assert 0.9 < tracked.probabilities[0, 0] < 0.9999


def test_a_class_missing_from_the_holdout_is_still_predicted_where_the_classifier_is_sure_of_it(rng):
    calibration = fit_calibration(*draw(rng, steady([1, 1, 0], 2000)))
    scores, labels = draw(rng, steady([1, 1, 1], 3000))
    assert np.mean(Stream(calibration).run(scores).chosen == labels) > np.mean(scores.argmax(axis=1) == labels) - 0.02


def test_a_class_missing_from_the_holdout_is_named_and_gains_no_share(rng):
    scores, labels = draw(rng, steady([1, 1], 500))
    calibration = fit_calibration(np.c_[scores, np.zeros(500)], labels)
    assert calibration.unseen == Calibration.from_bytes(calibration.to_bytes()).unseen == (2,)
    tracked = Stream(calibration).run(np.c_[draw(rng, steady([9, 1], 3000))[0], np.zeros(3000)])
    assert tracked.priors[:, 2].max() < 0.005
    assert tracked.priors[-1, 0] == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        ([[0.5, 0.5], [0.2, 0.8]], [1, 1], "fewer than two classes"),
        ([[0.5, 0.5], [-1.2, 2.8]], [0, 1], "Row 1.*logits"),
        ([[np.nan, 0.5], [0.2, 0.8]], [0, 1], "Row 0"),
        ([[0.5, 0.5], [0, 0]], [0, 1], "Row 1"),
        ([[0.5, 0.5], [0.2, 0.8]], [0, 2], "label from 0 to 1"),
        ([0.5, 0.5], [0, 1], "shape"),
    ],
)
def test_an_unusable_holdout_is_refused(scores, labels, message):
    with pytest.raises(PriorflowError, match=message):
        fit_calibration(np.array(scores), np.array(labels))


@pytest.mark.parametrize("prior", [[], [0, 0], [-1, 2], [np.nan, 1], [[1, 1]]])
def test_an_impossible_training_prior_is_refused(prior):
    with pytest.raises(PriorflowError, match="not a class mix"):
        assume_calibrated(prior)


def test_damaged_bytes_are_refused(rng):
    data = calibration_for(rng, rows=100).to_bytes()
    version, buffers, *rest = msgspec.msgpack.decode(data)
    damaged = [[version, [*buffers[:i], buffers[i][8:], *buffers[i + 1 :]], *rest] for i in range(len(buffers))]
    for bad in (b"", data[:-9], *map(msgspec.msgpack.encode, [[version + 1, buffers, *rest], *damaged])):
        with pytest.raises(PriorflowError, match="Fit the model again"):
            Calibration.from_bytes(bad)
