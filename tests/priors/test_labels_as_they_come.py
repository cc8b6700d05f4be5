"""Labels that are chosen by outcome, come late, or are taken back."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.base import retraction_of
from priorflow.pipeline.priors.calibration import assume_calibrated, fit_calibration
from tests.priors.streams import Stream, between, calibration_for, clock, draw, prior_error, steady

TRAINED = [0.95, 0.05]
EVENTS = 60_000


@pytest.fixture(scope="module")
def calibration():
    return fit_calibration(*draw(np.random.default_rng(1), steady(TRAINED, 20_000), trained=TRAINED))


def waves(rng):
    """Return the true priors, the scores and the labels of a stream whose rare class comes in waves."""
    truth = between(np.repeat(np.resize([0.98, 0.85, 0.95], 15), EVENTS // 15))
    return truth, *draw(rng, truth, trained=TRAINED)


def late_loss(probabilities, labels):
    chances = probabilities[np.arange(len(labels)), labels] / probabilities.sum(axis=1)
    return -np.log(chances[-len(labels) // 3 :]).mean()


@pytest.mark.parametrize("who", ["reported", "and reviewed", "and a few reviewed", "and audited", "only the usual"])
def test_labels_chosen_by_outcome_do_no_harm_and_are_named(rng, calibration, who):
    _, scores, labels = waves(rng)
    reported, luck = (labels == 1) & (rng.random(EVENTS) < 0.7), rng.random(EVENTS)
    labelled = {
        "reported": reported,
        "and reviewed": reported | (scores[:, 1] > 0.2),
        "and a few reviewed": reported | (scores[:, 1] > 0.2) & (luck < 0.2),
        "and audited": reported | (luck < 0.05),
        "only the usual": (labels == 0) & (luck < 0.1),
    }[who]
    stream, untaught = Stream(calibration), Stream(calibration).run(scores, clock(EVENTS))
    taught = stream.run_with_late_labels(scores, labels, labelled, 2000)
    assert late_loss(taught.probabilities, labels) < 1.01 * late_loss(untaught.probabilities, labels)
    assert stream.estimate.ignored_labels == (int(who != "only the usual"),)


def test_reviewed_cases_are_used_while_reports_are_set_aside(rng, calibration):
    scores, labels = draw(rng, steady(TRAINED, EVENTS), trained=TRAINED)
    scores *= [20, 1]
    labelled = (scores[:, 1] > 0.01 * scores[:, 0]) | (labels == 1) & (rng.random(EVENTS) < 0.7)
    stream = Stream(calibration)
    errors = (stream.run_with_late_labels(scores, labels, labelled).chosen != labels).mean()
    assert errors < 0.85 * (Stream(calibration).run(scores).chosen != labels).mean()
    assert stream.estimate.ignored_labels == (1,)


@pytest.mark.parametrize(("share", "delay"), [(0.1, 100), (0.1, 15_000), (1, 25_000)])
def test_late_labels_repair_scores_that_fell_and_the_prior_is_tracked_again(rng, calibration, share, delay):
    truth, scores, labels = waves(rng)
    ideal = late_loss(scores * truth / TRAINED, labels)
    scores[5000:] *= [8, 1]
    stream = Stream(calibration)
    taught = stream.run_with_late_labels(scores, labels, rng.random(EVENTS) < share, delay)
    untaught = Stream(calibration).run(scores)
    assert late_loss(taught.probabilities, labels) - ideal < 0.15 * (late_loss(untaught.probabilities, labels) - ideal)
    assert prior_error(taught.priors[-20_000:], truth[-20_000:]) < 0.02
    assert stream.estimate.ignored_labels == ()


@pytest.mark.parametrize("classes", [2, 20])
def test_random_labels_are_not_set_aside(rng, classes):
    scores, labels = draw(rng, np.repeat(rng.dirichlet(np.ones(classes), 10), 3000, axis=0))
    stream = Stream(calibration_for(rng, classes, rows=4000))
    for part in np.split(np.arange(len(labels)), 30):
        biased, times, late = scores[part] * np.geomspace(1, 10, classes), clock(len(labels))[part], slice(0, None, 9)
        stream.run(biased, times)
        stream.run(biased[late], times[late], labels[part][late])
        assert stream.estimate.ignored_labels == ()


def test_labels_teach_that_a_score_counts_against_its_neighbours(rng):
    level, own = lfilter([0.1], [1, -0.998], rng.standard_normal(30_000)), rng.standard_normal(30_000)
    scores, labels = between(expit(-level - own)), (rng.random(30_000) < expit(4 * own)).astype(int)
    chosen = Stream(assume_calibrated([1, 1])).run_with_late_labels(scores, labels, rng.random(30_000) < 0.05).chosen
    assert (chosen != labels).mean() < 0.65 * (scores.argmax(axis=1) != labels).mean()


def test_labels_without_times_do_no_harm_when_the_prior_jumps_as_often_as_they_are_late(rng):
    scores, labels = draw(rng, between(np.repeat(rng.choice([0.1, 0.9], 100), 300)), 1.5)
    calibration, times = calibration_for(rng, distance=1.5), np.full(len(labels), np.nan)
    taught = Stream(calibration).run_with_late_labels(scores, labels, rng.random(len(labels)) < 0.3, 300, times)
    assert (taught.chosen != labels).mean() < 1.03 * (Stream(calibration).run(scores).chosen != labels).mean()


def test_a_retraction_undoes_wrong_labels(rng):
    scores, labels = draw(rng, steady([1, 1], 6000))
    calibration, times, wrong = calibration_for(rng), clock(6000), np.flatnonzero(labels[:5000] == 0)[-15:]
    answers = []
    for given in ([], [1], [1, retraction_of(1)]):
        stream = Stream(calibration)
        stream.run_with_late_labels(scores[:5000] * [5, 1], labels[:5000], np.arange(5000) % 10 == 0)
        for label in given:
            stream.run(scores[wrong] * [5, 1], times[wrong], np.full(len(wrong), label))
        answers.append(stream.run(scores[5000:] * [5, 1], times[5000:]).probabilities)
    never, kept, retracted = answers
    assert np.abs(retracted - never).mean() < 0.35 * np.abs(kept - never).mean()


def test_restoring_keeps_today_s_state_and_refuses_another_model_s(calibration):
    stream = Stream(calibration)
    stream.run(np.full((20, 2), 0.5))
    np.testing.assert_array_equal(stream.tracker.restored(stream.state), stream.state)
    with pytest.raises(PriorflowError, match="not this model's"):
        stream.tracker.restored(stream.state[:-1])
