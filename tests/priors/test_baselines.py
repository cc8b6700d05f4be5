import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.calibration import assume_calibrated
from tests.priors.streams import Stream, calibration_for, draw, steady

TRAINED = np.array([0.5, 0.3, 0.2])


@pytest.fixture
def scores(rng):
    return draw(rng, steady([1, 2, 7], 256), trained=TRAINED)[0]


def posteriors(prior, scores):
    joint = scores / TRAINED * prior
    return joint / joint.sum(axis=-1, keepdims=True)


def test_oem_is_equation_4(scores):
    tracked = Stream(assume_calibrated(TRAINED), "oem", forgetting=0.05).run(scores)
    prior = TRAINED
    for row, used, probabilities in zip(scores, tracked.priors, tracked.probabilities, strict=True):
        np.testing.assert_allclose(used, prior, rtol=1e-10)
        np.testing.assert_allclose(probabilities, posteriors(prior, row), rtol=1e-10)
        prior = 0.95 * prior + 0.05 * posteriors(prior, row)


def test_transfer_with_a_window_of_one_is_oem(scores):
    transfer = Stream(assume_calibrated(TRAINED), "transfer", window=1).run(scores)
    np.testing.assert_array_equal(transfer.priors, Stream(assume_calibrated(TRAINED), "oem").run(scores).priors)


def test_transfer_steps_toward_the_window_under_the_current_prior(scores):
    tracked = Stream(assume_calibrated(TRAINED), "transfer", window=5, forgetting=0.1).run(scores)
    prior = TRAINED
    for event, used in enumerate(tracked.priors):
        np.testing.assert_allclose(used, prior, rtol=1e-10)
        window = scores[event::-1][:5]
        prior = 0.9 * prior + 0.1 * np.average(posteriors(prior, window), 0, [5, 4, 3, 2, 1][: len(window)])


def test_bem_reaches_the_fixed_point_of_its_window(scores):
    stream = Stream(assume_calibrated(TRAINED), "bem", window=128)
    stream.run(scores)
    prior = stream.estimate.prior
    np.testing.assert_allclose(posteriors(prior, scores[-128:]).mean(axis=0), prior, atol=1e-4)


def test_confusion_solves_the_linear_system(rng):
    calibration = calibration_for(rng, classes=3)
    scores = draw(rng, steady([2, 3, 5], 512))[0]
    stream = Stream(calibration, "confusion", window=512)
    stream.run(scores)
    predicted = np.bincount(Stream(calibration, "none").run(scores).chosen) / 512
    solution = np.linalg.solve(calibration.confusion / calibration.confusion.sum(axis=0), predicted)
    np.testing.assert_allclose(stream.estimate.prior, solution, atol=1e-3)


def test_none_keeps_calibrated_scores_and_breaks_their_ties_in_column_order(rng):
    scores = rng.integers(1, 4, (500, 3)) / 1.0
    tracked = Stream(assume_calibrated(rng.dirichlet(np.ones(3))), "none").run(scores, labels=rng.integers(-1, 3, 500))
    np.testing.assert_allclose(tracked.probabilities, scores / scores.sum(axis=1, keepdims=True))
    np.testing.assert_array_equal(tracked.chosen, scores.argmax(axis=1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "confusion"}, "needs a holdout"),
        ({"name": "magic"}, "no tracker 'magic'"),
        ({"window": 0}, "window is 0"),
        ({"forgetting": float("nan")}, "forgetting factor is nan"),
        ({"positive": 3}, "column 3"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(PriorflowError, match=message):
        Stream(assume_calibrated(TRAINED), **settings)


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_the_f1_objective_comes_close_to_the_best_threshold_in_hindsight(rng, share):
    prior = [1 - share, share]
    scores, labels = draw(rng, steady(prior, 100_000), 1.5, trained=prior)

    def f1(flagged):
        return 2 * (flagged & labels).sum() / (flagged.sum() + labels.sum())

    best = max(f1(scores[:, 1] > threshold) for threshold in np.linspace(0.02, 0.6, 30))
    assert f1(Stream(assume_calibrated(prior), "none", positive=1).run(scores).chosen) > best - 0.015
    assert f1(scores.argmax(axis=1)) < best - 0.03
