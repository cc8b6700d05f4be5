"""What every tracker must do, whatever its method."""

import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.base import EVENT, retraction_of
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated
from priorflow.pipeline.priors.decision import HEADER
from priorflow.pipeline.settings import TRACKERS
from tests.priors.streams import Stream, calibration_for, clock, draw, steady

pytestmark = pytest.mark.parametrize("name", TRACKERS)


@pytest.fixture(scope="module")
def calibration():
    return calibration_for(np.random.default_rng(1), classes=3, rows=2000)


def rough_rows(rng, rows=1500, classes=3):
    """Scores, times and labels with every oddity that the interface allows."""
    scores, labels = draw(rng, np.repeat(rng.dirichlet(np.ones(classes), 3), rows // 3, axis=0))
    kind = rng.integers(12, size=rows)
    scores[kind == 0] = np.eye(classes)[labels[kind == 0]]
    scores[kind == 1] *= 1e-300
    scores[kind == 2] *= 1e300
    scores[kind == 3] = 1
    times = clock(rows) - 20_000 * (rng.random(rows) < 0.2)
    odd = rng.random(rows) < 0.1
    times[odd] = rng.choice([np.nan, np.inf, 0, -1e9, 4.1e9, 1.8e12, 1e300], odd.sum())
    return scores, times, np.select([rng.random(rows) < 0.2, odd], [labels, retraction_of(labels)], EVENT)


def assert_valid(stream, tracked):
    estimate = stream.estimate
    for rows in (tracked.probabilities, tracked.priors, estimate.prior[None]):
        assert (rows >= 0).all()
        np.testing.assert_allclose(rows.sum(axis=1), 1, atol=1e-8)
    assert np.isfinite(stream.state).all()
    assert 0 <= estimate.trust <= 1
    if estimate.low is not None:
        assert (np.diff([0 * estimate.low, estimate.low, estimate.prior, estimate.high], axis=0) >= 0).all()
        assert (estimate.high <= 1).all()


@pytest.mark.parametrize("positive", [None, 1])
@pytest.mark.parametrize("seed", range(3))
def test_batches_and_restarts_change_nothing(name, calibration, seed, positive):
    rng = np.random.default_rng(seed)
    rows = rough_rows(rng)
    whole = Stream(calibration, name, positive)
    expected = whole.run(*rows)

    saved, parts = whole.tracker.start().tobytes(), []
    for batch in np.split(np.arange(len(rows[0])), np.sort(rng.integers(len(rows[0]), size=150))):
        restarted = Stream(Calibration.from_bytes(calibration.to_bytes()), name, positive)
        restarted.state = np.frombuffer(saved).copy()
        parts.append(restarted.run(*(column[batch] for column in rows)))
        restarted.tracker.estimate(restarted.state)
        saved = restarted.state.tobytes()

    assert saved == whole.state.tobytes()
    for wanted, pieces in zip(expected, zip(*parts, strict=True), strict=True):
        np.testing.assert_array_equal(np.concatenate(pieces), wanted)


def test_a_prediction_uses_neither_its_own_label_nor_later_rows(name, calibration, rng):
    scores, times, labels = rough_rows(rng)
    labels[700] = 0
    first = Stream(calibration, name).run(scores, times, labels)
    labels[700:], scores[701:] = 1, scores[701:, ::-1].copy()
    second = Stream(calibration, name).run(scores, times, labels)
    np.testing.assert_array_equal(first.probabilities[:701], second.probabilities[:701])

    scores[700] = [9, 1, 1]
    np.testing.assert_array_equal(first.priors[:701], Stream(calibration, name).run(scores, times, labels).priors[:701])


@pytest.mark.parametrize("classes", [1, 2, 13, 100])
def test_results_are_always_distributions(name, classes, rng):
    prior = np.r_[1.0, np.geomspace(1e-9, 1, classes - 1)]
    stream = Stream(assume_calibrated(prior, draw(rng, steady(prior, 200), trained=prior)[0]), name, window=32)
    scores, times, labels = rough_rows(rng, 900, classes)
    tracked = stream.run(scores, times, labels)
    assert_valid(stream, tracked)
    np.testing.assert_allclose(tracked.probabilities[np.arange(900), tracked.chosen], tracked.probabilities.max(axis=1))


def test_a_long_run_of_certainty_leaves_it_able_to_recover(name, calibration, rng):
    stream = Stream(calibration, name, window=64)
    size = len(stream.state)
    assert_valid(stream, stream.run(np.tile([1.0, 0, 0], (20_000, 1)), labels=np.resize([-1, -1, 2], 20_000)))
    stream.run(draw(rng, steady([1, 1, 8], 20_000))[0])
    assert len(stream.state) == size
    assert name == "none" or stream.estimate.prior[2] > 0.55


@pytest.mark.parametrize("old_name", ["adaptive", "oem"])
def test_resuming_keeps_the_prior_under_the_new_columns(name, old_name, calibration, rng):
    old = Stream(calibration, old_name)
    old.run(draw(rng, steady([8, 1, 1], 2000))[0])
    new = Stream(assume_calibrated([0.4, 0.4, 0.2], rng.dirichlet([2, 2, 1], 2000)), name)
    new.state = new.tracker.resume(old.tracker, old.state, np.array([2, 0, -1]))

    prior = new.estimate.prior
    assert prior[1] == pytest.approx(0.4) if name == "none" else prior[1] > 2 * prior[0]
    assert prior[2] == pytest.approx(0.2, abs=0.03)
    assert_valid(new, new.run(*rough_rows(rng)))


def test_a_retraction_is_no_event(name, calibration, rng):
    scores, labels = draw(rng, steady([8, 1, 1], 300))
    stream = Stream(calibration, name, positive=1)
    stream.run(scores, labels=retraction_of(labels))
    assert not stream.state[:HEADER].any()
    assert name == "adaptive" or (stream.state == stream.tracker.start()).all()


def test_arrays_that_do_not_fit_are_refused(name, calibration):
    stream = Stream(calibration, name)
    with pytest.raises(PriorflowError, match="3 classes"):
        stream.run(np.ones((4, 2)))
    stream.state = stream.state[:-1]
    with pytest.raises(PriorflowError, match="3 classes"):
        stream.run(np.ones((4, 3)))
