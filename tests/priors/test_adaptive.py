import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from priorflow.pipeline.priors.calibration import assume_calibrated, fit_calibration
from tests.priors.streams import EVENTS_PER_DAY, Stream, between, calibration_for, clock, draw, prior_error, steady

STEPS = np.arange(20_000)
PATHS = {
    "ramp": 0.1 + 0.8 * STEPS / len(STEPS),
    "sine": 0.5 + 0.4 * np.sin(STEPS / 1400),
    "square": np.where(STEPS // 1700 % 2, 0.1, 0.9),
    "bursts": np.where(STEPS % 4300 > 4000, 0.9, 0.1),
    "day": 0.5 + 0.4 * np.sin(2 * np.pi * STEPS / EVENTS_PER_DAY),
}


@pytest.fixture(scope="module")
def calibration():
    return calibration_for(np.random.default_rng(1), rows=20_000)


def error_rate(chosen, labels):
    return (chosen != labels).mean()


@pytest.mark.parametrize(("path", "limit"), {"ramp": 0.9, "sine": 1, "square": 0.5, "bursts": 0.5, "day": 0.4}.items())
def test_it_beats_oem_tuned_in_hindsight(rng, calibration, path, limit):
    truth = between(PATHS[path])
    scores = draw(rng, truth)[0]
    rivals = [Stream(calibration, "oem", forgetting=0.5**power).run(scores) for power in range(1, 12)]
    tracked = Stream(calibration).run(scores, clock(len(truth)))
    assert prior_error(tracked.priors, truth) < limit * min(prior_error(rival.priors, truth) for rival in rivals)


def test_it_learns_the_week(rng, calibration):
    hours = np.arange(40_000) / 2
    truth = between(np.where(hours // 24 % 7 >= 5, 0.7, 0.3))
    scores = draw(rng, truth)[0]
    with_times, without = (Stream(calibration).run(scores, times).priors for times in (hours * 3600, None))
    assert prior_error(with_times, truth) < 0.6 * prior_error(without, truth)


def test_the_interval_covers_the_truth_nine_times_in_ten(rng, calibration):
    covered = []
    for share in PATHS.values():
        stream, scores, times = Stream(calibration), draw(rng, between(share))[0], clock(len(share))
        for start in range(0, len(share) - 50, 50):
            stream.run(scores[start : start + 50], times[start : start + 50])
            covered.append(stream.estimate.low[0] <= share[start + 50] <= stream.estimate.high[0])
    assert 0.85 <= np.mean(covered) <= 0.96


def test_a_jump_is_one_change_point(rng, calibration):
    stream, times = Stream(calibration), clock(6000)
    stream.run(draw(rng, np.r_[steady([1, 1], 3000), steady([1, 9], 3000)])[0], times)
    estimate = stream.estimate
    assert estimate.change_points == 1
    assert 3000 < estimate.last_change_event < 3200
    assert estimate.last_change_time == times[estimate.last_change_event - 1]


def test_a_million_events_without_a_class_raise_no_alarm_and_it_is_tracked_on_its_return(rng):
    stream = Stream(calibration_for(rng, classes=3))
    stream.run(draw(rng, steady([0, 1, 1], 1_000_000))[0])
    assert stream.estimate.prior[0] < 0.01
    assert stream.estimate.change_points <= 2
    assert stream.estimate.trust > 0.9
    stream.run(draw(rng, steady([2, 1, 1], 200))[0])
    assert stream.estimate.prior[0] == pytest.approx(0.5, abs=0.12)


def test_a_rare_class_is_followed(rng):
    trained = [0.999, 0.001]
    stream = Stream(fit_calibration(*draw(rng, steady(trained, 30_000), 3.5, trained)))
    priors = stream.run(draw(rng, np.r_[steady(trained, 20_000), steady([98, 2], 5000)], 3.5, trained)[0]).priors
    assert priors[10_000:20_000, 1].mean() == pytest.approx(0.001, abs=0.001)
    assert priors[21_000:, 1].mean() == pytest.approx(0.02, abs=0.01)


@pytest.mark.parametrize(("classes", "distance"), [(100, 4), (1000, 6)])
def test_many_classes(rng, classes, distance):
    truth = steady(np.r_[np.full(3, classes), np.ones(classes - 3)], 3000)
    scores, labels = draw(rng, truth, distance)
    tracked = Stream(assume_calibrated(np.ones(classes))).run(scores)
    np.testing.assert_allclose(tracked.priors[-1, :3], truth[0, :3], atol=0.08)
    assert error_rate(tracked.chosen, labels) < 0.6 * error_rate(scores.argmax(axis=1), labels)


def test_four_classes_keep_under_ten_kilobytes():
    assert Stream(assume_calibrated(np.ones(4))).state.nbytes < 10_240


@pytest.mark.parametrize("with_holdout", [True, False])
def test_wandering_inputs_lose_trust_and_come_to_no_harm(rng, with_holdout):
    def wandering(rows):
        chance = expit(lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], rng.standard_normal(rows)))
        return between(chance), (rng.random(rows) > chance).astype(int)

    calibration = fit_calibration(*wandering(20_000)) if with_holdout else assume_calibrated([1, 1])
    scores, labels = wandering(20_000)
    stream, alone = Stream(calibration), error_rate(scores.argmax(axis=1), labels)
    assert error_rate(stream.run(scores).chosen, labels) < 1.01 * alone
    assert stream.estimate.trust < 0.1
    assert error_rate(Stream(calibration, "oem", forgetting=0.02).run(scores).chosen, labels) > 1.05 * alone


def test_trust_falls_when_the_classes_change_and_returns_when_they_recover(rng, calibration):
    stream = Stream(calibration)
    stream.run(draw(rng, steady([1, 4], 3000), distance=1)[0])
    assert stream.estimate.trust < 0.2
    stream.run(draw(rng, steady([1, 4], 15_000))[0])
    assert stream.estimate.trust > 0.9


def test_the_training_prior_alone_gives_the_gain(rng):
    truth = between(PATHS["square"])
    stream = Stream(assume_calibrated([1, 1]))
    assert prior_error(stream.run(draw(rng, truth)[0]).priors, truth) < 0.03
    assert stream.estimate.trust > 0.9


def test_a_class_with_two_examples_is_hardly_moved(rng):
    def scores(rows, shift):
        return between(expit(3.9 - shift + 0.5 * rng.standard_normal(rows)))  # they say nothing about the class

    stream = Stream(fit_calibration(scores(100, 0), (np.arange(100) < 2).astype(int)))
    assert stream.run(scores(500, 0.4)).priors[:, 1].max() < 0.2


def test_scores_stuck_above_the_training_prior_are_no_surge(rng):
    stream = Stream(assume_calibrated([0.96, 0.04]))
    chosen = stream.run(between(rng.uniform(0.7, 0.9, 3000))).chosen
    assert stream.estimate.trust < 0.1
    assert chosen.mean() < 0.05


@pytest.mark.parametrize("distance", [1, 2, 4])
def test_a_stream_of_one_class_is_trusted_without_a_holdout(rng, distance):
    stream = Stream(assume_calibrated(np.ones(10)))
    stream.run(draw(rng, steady(np.eye(10)[3], 3000), distance)[0])
    assert stream.estimate.prior[3] > 0.9


def test_labels_for_flagged_cases_cannot_restore_lost_trust(rng, calibration):
    flagged = STEPS // 500 % 2 == 1
    scores = between(np.where(flagged, 0.3, 0.6))  # right every time, but unlike anything in the holdout
    stream = Stream(calibration)
    stream.run_with_late_labels(scores, flagged.astype(int), flagged)
    assert stream.estimate.trust < 0.1


def test_a_new_model_inherits_lost_trust(rng, calibration):
    old, new = Stream(calibration), Stream(calibration)
    old.run(draw(rng, steady([1, 4], 3000), distance=1)[0])
    new.state = new.tracker.resume(old.tracker, old.state, np.arange(2))
    assert new.estimate.trust == old.estimate.trust < 0.2


def test_late_labels_repair_a_classifier_that_has_gone_off(rng, calibration):
    scores, labels = draw(rng, steady([1, 1], 20_000))
    biased = scores * [30, 1]
    taught = Stream(calibration).run_with_late_labels(biased, labels, rng.random(len(labels)) < 0.05)
    assert error_rate(taught.chosen, labels) < 1.2 * error_rate(scores.argmax(axis=1), labels)
    assert error_rate(Stream(calibration).run(biased).chosen, labels) > 1.5 * error_rate(taught.chosen, labels)


def test_late_labels_sharpen_a_weak_classifier_s_prior(rng):
    calibration, truth = calibration_for(rng, distance=0.6), between(PATHS["sine"])
    scores, labels = draw(rng, truth, 0.6)
    taught = Stream(calibration).run_with_late_labels(scores, labels, rng.random(len(labels)) < 0.3, delay=20)
    assert prior_error(taught.priors, truth) < 0.8 * prior_error(Stream(calibration).run(scores).priors, truth)


def test_late_labels_overturn_trust_that_the_scores_alone_cannot(rng, calibration):
    scores = draw(rng, between(np.where(STEPS // 300 % 2, 0.05, 0.95)))[0]
    labels = (rng.random(len(scores)) < scores[:, 1]).astype(int)  # the scores stay right as they are
    untaught, taught = Stream(calibration), Stream(calibration)
    untaught_error = error_rate(untaught.run(scores).chosen, labels)
    chosen = taught.run_with_late_labels(scores, labels, rng.random(len(labels)) < 0.2).chosen
    assert error_rate(chosen, labels) < 0.85 * untaught_error
    assert taught.estimate.trust < untaught.estimate.trust - 0.2


@pytest.mark.parametrize("delay", [10, 3000])
@pytest.mark.parametrize("path", ["ramp", "square"])
def test_labels_for_flagged_cases_alone_do_not_drag_the_prior(rng, calibration, path, delay):
    truth = between(PATHS[path])
    scores, labels = draw(rng, truth)
    untaught = Stream(calibration).run(scores, clock(len(scores)))
    taught = Stream(calibration).run_with_late_labels(scores, labels, scores[:, 1] > 0.7, delay)
    assert abs((taught.priors - untaught.priors)[:, 1].mean()) < 0.005
    assert error_rate(taught.chosen, labels) < 1.02 * error_rate(untaught.chosen, labels)


def test_timid_scores_without_a_holdout_are_hardly_moved(rng):
    trained = [0.6, 0.25, 0.1, 0.05]
    scores, labels = draw(rng, steady(trained, 1500), 3, trained)
    chosen = Stream(assume_calibrated(trained)).run(scores**0.75).chosen
    assert error_rate(chosen, labels) < 1.05 * error_rate(scores.argmax(axis=1), labels)


def test_scores_that_say_nothing_and_lie_just_above_the_training_prior_are_no_surge(rng):
    scores = between(0.76 + 0.01 * rng.standard_normal(10_000))
    assert Stream(assume_calibrated([0.8, 0.2])).run(scores).chosen.mean() < 0.02
