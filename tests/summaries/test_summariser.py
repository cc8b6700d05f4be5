from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.summary import OTHER
from priorflow.pipeline.priors.calibration import Calibration, assume_calibrated
from priorflow.pipeline.summaries.summariser import Summariser
from priorflow.pipeline.summaries.summary_input import Rows
from tests.priors.streams import Stream, between, calibration_for, draw, steady

HOUR, PER_HOUR, START, DELAY = 3600, 500, 1_800_000_000, 100


class Model(NamedTuple):
    name: str
    classes: tuple[str, ...]
    calibration: Calibration


def model_of(rng, classes="ab", name="first"):
    return Model(name, tuple(classes), calibration_for(rng, len(classes), rows=3000))


def waves(rng, classes, events=8000):
    mixes = rng.dirichlet(np.ones(classes), 2)
    return between((np.sin(np.arange(events) / 600) + 1) / 2) @ mixes


def clock(events):
    return START + (np.arange(events) + 0.5) * HOUR / PER_HOUR


def tracked(model, scores, truth=None, labelled=None, times=None, delay=DELAY):
    """Track the events, each labelled one being repeated `delay` events later."""
    count = len(scores)
    times = clock(count) if times is None else times
    late = np.flatnonzero(np.zeros(count) if labelled is None else labelled)
    order = np.argsort(np.r_[np.arange(count), late + delay + 0.5])
    rows = np.r_[np.arange(count), late][order]
    labels = np.r_[np.full(count, -1), truth[late] if len(late) else late][order]
    found = Stream(model.calibration).run(scores[rows], times[rows], np.minimum(labels, len(model.classes) - 1))
    unadjusted, served = scores[rows].argmax(axis=1), np.zeros(len(rows), bool)
    return Rows(times[rows], labels, scores[rows], found.probabilities, found.chosen, unadjusted, found.priors, served)


def part(rows, which):
    return Rows(*(np.ascontiguousarray(column[which]) for column in rows))


def fed(rows, model, **options):
    summariser = Summariser(HOUR, **options)
    summariser.add(rows, model)
    return summariser


def hourly(values):
    return values.reshape(-1, PER_HOUR, *values.shape[1:]).mean(axis=1)


def covered(intervals, truths):
    return np.mean([said.low - 1e-6 <= true <= said.high + 1e-6 for said, true in zip(intervals, truths, strict=True)])


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("share_labelled", [0, 0.05])
@pytest.mark.parametrize("classes", ["ab", "abcd", "abcdefghij"])
def test_under_prior_shift_intervals_cover_and_nothing_is_wrong(rng, classes, share_labelled):
    model = model_of(rng, classes)
    scores, truth = draw(rng, waves(rng, len(classes)))
    rows = tracked(model, scores, truth, rng.random(len(truth)) < share_labelled)
    summaries = fed(rows, model).revised()
    shares = [summary.shares[name] for summary in summaries for name in classes]
    assert covered(shares, hourly(np.eye(len(classes))[truth]).ravel()) >= 0.85
    assert np.mean([share.high - share.low for share in shares]) < 0.17
    assert covered([s.accuracy for s in summaries], hourly(rows.chosen[rows.labels < 0] == truth)) >= 0.85
    assert {(s.events, s.retrain, s.notice) for s in summaries} == {(PER_HOUR, False, None)}
    assert all((s.gain is None) == (s.recall is None) == (not share_labelled) for s in summaries[1:])


@pytest.mark.parametrize("delay", [DELAY, 3000])
def test_labels_show_that_scores_have_lost_their_meaning(rng, delay):
    model = model_of(rng)
    scores, truth = draw(rng, steady([1, 1], 14_000))
    scores[5000:] = rng.permutation(scores[5000:])
    summaries = fed(tracked(model, scores, truth, rng.random(len(truth)) < 0.05, delay=delay), model).revised()
    assert not any(summary.retrain for summary in summaries[:10])
    assert all("points under the holdout's" in summary.why for summary in summaries[-10:])


def test_labels_from_before_a_jump_are_judged_at_their_own_mix(rng):
    model = model_of(rng)
    scores, truth = draw(rng, between(np.repeat([0.97, 0.03] * 2, 3000)))
    rows = tracked(model, scores, truth, rng.random(len(truth)) < 0.1, delay=3000)
    assert not any(summary.retrain for summary in fed(rows, model).revised())


def test_without_labels_changed_scores_bring_only_a_notice(rng):
    model = model_of(rng)
    scores, _ = draw(rng, steady([1, 1], 8000))
    scores[4000:] = between(rng.uniform(0.6, 0.7, 4000))
    summaries = fed(tracked(model, scores), model).revised()
    assert [summary.notice for summary in summaries[:8]] == [None] * 8
    assert "label some events" in summaries[-1].notice
    assert not any(summary.retrain for summary in summaries)


@pytest.mark.parametrize("pick", ["flagged", "one class", "errors", "reviews and reports"])
def test_labels_that_are_not_a_random_sample_bias_nothing(rng, pick):
    model = model_of(rng)
    scores, truth = draw(rng, steady([0.85, 0.15], 8000))
    flagged = scores[:, 1] > 0.85
    picks = {"flagged": flagged, "one class": truth == 1, "errors": scores.argmax(axis=1) != truth}
    labelled = picks.get(pick, flagged | (truth == 1)) & (rng.random(8000) < 0.6)
    rows = tracked(model, scores, truth, labelled)
    summaries = fed(rows, model).revised()[2:]
    assert np.mean([s.shares["b"].estimate for s in summaries]) == pytest.approx(truth[1000:].mean(), abs=0.02)
    accuracy = (rows.chosen[rows.labels < 0] == truth)[1000:].mean()
    assert np.mean([s.accuracy.estimate for s in summaries]) == pytest.approx(accuracy, abs=0.025)
    assert not any(summary.retrain for summary in summaries)
    assert ("outcome" in (summaries[-1].notice or "")) == (pick != "flagged")


def test_with_every_label_figures_are_exact_and_a_lacking_class_is_an_error(rng):
    model = model_of(rng)
    scores, truth = draw(rng, steady([1, 1], PER_HOUR))
    truth[rng.random(PER_HOUR) < 0.8] = 2
    events = tracked(model, scores)
    summariser = fed(events, model)
    summariser.add(events._replace(labels=truth, served=~events.served), model)
    (summary,) = summariser.revised()
    right = events.chosen == truth
    assert msgspec.structs.astuple(summary.accuracy) == pytest.approx([right.mean()] * 3)
    assert summary.shares[OTHER].estimate == pytest.approx(np.mean(truth == 2))
    assert summary.gain.estimate == pytest.approx(right.mean() - np.mean(events.unadjusted == truth))
    assert summary.precision["a"] == pytest.approx(right[events.chosen == 0].mean(), abs=1e-4)
    assert summary.recall["b"] == pytest.approx(right[truth == 1].mean(), abs=1e-4)
    assert (summary.recall[OTHER], summary.precision[OTHER], summary.retrain) == (0, None, True)

    summariser.add(events._replace(labels=-2 - truth, served=~events.served), model)
    summariser.add(events._replace(labels=events.chosen, served=~events.served), model)
    (corrected,) = summariser.revised()
    assert (corrected.labels, corrected.accuracy.low, OTHER in corrected.shares) == (PER_HOUR, 1, False)


@pytest.mark.parametrize("delay", [DELAY, 3000])
def test_a_later_answer_is_never_taken_for_the_served_one(rng, delay):
    model = model_of(rng)
    scores, truth = draw(rng, steady([1, 1], 8000))
    rows = tracked(model, scores, truth, rng.random(8000) < 0.3, delay=delay)
    hindsight = rows._replace(chosen=np.where(rows.labels < 0, rows.chosen, rows.labels))
    summaries = fed(hindsight, model).revised()[1:10]
    assert max(summary.accuracy.estimate for summary in summaries) < 0.95
    assert [summary.gain is None for summary in summaries] == [delay > DELAY] * 9
    assert all(abs(summary.gain.estimate) < 0.02 for summary in summaries if summary.gain)


def test_the_mix_now_follows_late_labels_without_times(rng):
    model = Model("assumed", ("a", "b"), assume_calibrated(np.array([0.7, 0.3])))
    scores, truth = draw(rng, steady([0.7, 0.3], 4000), trained=[0.2, 0.8])
    summariser = fed(tracked(model, scores, truth, rng.random(4000) < 0.2, np.full(4000, np.nan)), model)
    now = summariser.current_shares()["b"]
    assert now.estimate == pytest.approx(0.3, abs=0.08)
    assert 0.1 < now.low < 0.3 < now.high < 0.5
    (summary,) = summariser.revised()
    assert (summary.start, summary.events, summary.retrain) == (None, 4000, False)
    assert "Without a holdout" in summary.notice


def test_batches_reading_and_restarts_change_nothing(rng):
    """With late and retracted labels, strays, expiry and a model of other classes."""
    pieces, times = [], START + np.arange(6000) * 150.0 + rng.normal(0, 2000, 6000)
    times[rng.choice(6000, 30)] = rng.choice([0, 4.1e9, np.nan, START + 400 * HOUR], 30)
    for model, own in ((model_of(rng), times[:3010]), (model_of(rng, "cab", "second"), times[3010:])):
        scores, truth = draw(rng, waves(rng, len(model.classes), len(own)))
        rows = tracked(model, scores, truth, (rng.random(len(own)) < 0.2) & (own > START + 40 * HOUR), own)
        retracted = (rows.labels >= 0) & (rng.random(len(rows.labels)) < 0.1)
        labels = np.where(retracted, -2 - rows.labels, rows.labels)
        pieces.append((rows._replace(labels=labels, served=rng.random(len(labels)) < 0.5), model))
    whole, broken, said = Summariser(HOUR), Summariser(HOUR), {}
    for rows, model in pieces:
        whole.add(rows, model)
        for first, end in pairwise([0, *sorted(rng.choice(len(rows.labels), 300)), len(rows.labels)]):
            broken.add(part(rows, slice(first, end)), model)
            if rng.random() < 0.3:
                said |= {summary.start: summary for summary in broken.revised()}
            if rng.random() < 0.3:
                parts, broken = broken.parts(), Summariser(HOUR)
                broken.restore(parts)
    said |= {summary.start: summary for summary in broken.revised()}
    assert said == {summary.start: summary for summary in whole.revised()}
    assert (whole.parts(), whole.current_shares()) == (broken.parts(), broken.current_shares())
    assert list(said[START + 100 * HOUR].shares) == ["a", "b"]
    assert list(whole.latest().shares) == ["a", "b", "c"]


def test_stray_dates_neither_evict_periods_nor_count_as_the_latest(rng):
    model = model_of(rng)
    times = START + np.arange(4000) * HOUR / 100
    times[::97] = np.where(rng.random(42) < 0.5, 4.1e9, 0) + rng.integers(0, 1000, 42) * HOUR
    times[-3:] = 4.1e9
    summariser = fed(tracked(model, draw(rng, steady([1, 1], 4000))[0], times=times), model)
    assert summariser.latest().start == START + 39 * HOUR
    assert [summary.start for summary in summariser.recent(24)] == [START + hour * HOUR for hour in range(16, 40)]
    assert sum(summary.events for summary in summariser.revised()) >= 4000 - 45
    assert sum(map(len, summariser.parts().values())) < 16_000


def test_a_sparse_stream_is_not_taken_for_stray_dates(rng):
    model = model_of(rng)
    times = START + np.arange(100) * 7 * 86_400.0
    summariser = fed(tracked(model, draw(rng, steady([1, 1], 100))[0], times=times), model)
    assert [summary.start for summary in summariser.recent(24)] == times[-24:].tolist()


def test_a_period_that_has_just_begun_is_not_yet_the_latest(rng):
    model = model_of(rng)
    rows = tracked(model, draw(rng, steady([1, 1], 700))[0])
    assert (Summariser(HOUR).latest(), Summariser(HOUR).current_shares()) == (None, {})
    assert fed(part(rows, slice(510)), model).latest().start == START
    assert fed(rows, model).latest().start == START + HOUR


@pytest.mark.parametrize(("wait", "revised"), [(30 * 86_400, [(START, 1)]), (0, [])])
def test_a_month_later_a_label_revises_only_its_period_if_that_was_awaited(rng, wait, revised):
    model = model_of(rng)
    rows = tracked(model, draw(rng, steady([1, 1], 1440))[0], times=START + np.arange(1440) * HOUR / 2)
    summariser = fed(rows, model, wait_seconds=wait)
    assert len(summariser.revised()) == 720
    before = summariser.parts()
    summariser.add(part(rows, [0])._replace(labels=np.array([1]), served=np.array([True])), model)
    assert [(summary.start, summary.labels) for summary in summariser.revised()] == revised
    assert sum(data is not before[name] for name, data in summariser.parts().items()) == 1 + len(revised)


def test_what_does_not_fit_is_refused(rng):
    model = model_of(rng)
    rows = tracked(model, draw(rng, steady([1, 1], 10))[0])
    with pytest.raises(PriorflowError, match="of 3 classes"):
        fed(rows, model_of(rng, "abc"))
    with pytest.raises(PriorflowError, match="period of 3600 seconds, not 60"):
        Summariser(60).restore(fed(rows, model).parts())
    with pytest.raises(PriorflowError, match="format is 2"):
        Summariser(HOUR).restore({"head": msgspec.msgpack.encode([2])})
