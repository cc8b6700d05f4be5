import itertools

import numpy as np
import pytest

from priorflow.producers.choices import DAY, DRIFTS, NEWS_DRIFTS, Sampling, Traffic
from priorflow.producers.synthetic.gaussian import synthetic
from priorflow.producers.synthetic.news import news
from tests.made_up import decode
from tests.producers.read_sources import messages_of, truth_of


def priors_of(source):
    return np.vstack([chunk.true_priors for chunk in source.chunks()])


@pytest.mark.parametrize("drift", DRIFTS)
def test_classes_follow_the_true_priors_and_the_truth_stays_out_of_messages(drift):
    source = synthetic(Traffic(drift, ("a", "b", "c"), events=20_000, streams=3, period=500))
    messages, priors = messages_of(source), priors_of(source)
    drawn = np.array(truth_of(source))[:, None] == np.array(source.classes)
    assert len(messages) == len({message.id for message in messages}) == source.total == 20_000
    assert {message.label for message in messages} == {None}
    assert np.allclose(priors.sum(axis=1), 1)
    for rows in np.array_split(np.argsort(priors[:, 0], kind="stable"), 4):
        assert np.abs(drawn[rows].mean(axis=0) - priors[rows].mean(axis=0)).max() < 0.03
    assert (np.ptp(priors[::3, 0]) > 0.3) == (drift not in ("steady", "shifted"))


def test_trucks_come_by_night_and_cars_by_day():
    priors = priors_of(synthetic(Traffic(events=2_000)))
    assert np.allclose(priors[[0, 1_000]], [[0.1, 0.9], [0.9, 0.1]])


def test_jumps_hold_their_mix_across_chunks():
    priors = priors_of(synthetic(Traffic("jumps", events=60_000, period=10**9)))
    assert len(np.unique(priors, axis=0)) == 1


def test_the_holdouts_scores_are_calibrated():
    holdout = list(map(decode, synthetic(Traffic(holdout_size=20_000)).holdout().encoded))
    scores, cars = np.array([(example.scores["car"], example.label == "car") for example in holdout]).T
    for rows in np.array_split(np.argsort(scores), 5):
        assert cars[rows].mean() == pytest.approx(scores[rows].mean(), abs=0.025)


def test_a_seed_fixes_the_stream():
    first, again, other = (messages_of(synthetic(Traffic(events=50, emit="features", seed=s))) for s in (1, 1, 2))
    assert first == again != other
    assert len(first[0].features) == 2 and first[0].scores is None


@pytest.mark.parametrize(("events", "streams"), [(20_001, 1), (20_003, 4), (7, 10)])
def test_late_labels_repeat_their_events_after_the_delay(events, streams):
    source = synthetic(Traffic(events=events, streams=streams, late_labels=0.3, label_delay=50))
    messages, seen, late = messages_of(source), {}, 0
    for message, truth in zip(messages, truth_of(source), strict=True):
        if message.label is None:
            seen[message.id] = len(seen), message.scores, truth
        else:
            position, *same = seen[message.id]
            assert same == [message.scores, message.label]
            assert len(seen) == min(position + 50 * streams + 1, events)
            late += 1
    assert len(messages) == source.total == len(priors_of(source))
    assert late == pytest.approx(0.3 * events, abs=streams)


def days_of(source):
    return [list(day) for _, day in itertools.groupby(messages_of(source), lambda message: message.time // DAY)]


def test_each_day_sends_its_sample_first_and_larger_samples_hold_smaller_ones():
    small, large = (days_of(news("all", [], Sampling(size, 50, days=3))) for size in (10, 20))
    assert len(small) == 3
    for few, many in zip(small, large, strict=True):
        assert [message.label is not None for message in few] == [True] * 10 + [False] * 40
        assert {message.id for message in few[:10]} < {message.id for message in many[:20]}
        assert [message.time for message in few] == sorted(message.time for message in few)
        assert max(message.id for message in few[:10]) - min(message.id for message in few) > 10


def test_hindsight_labels_the_rest_after_the_days_events():
    source = news("all", ["SPORT"], Sampling(10, 30, days=2, hindsight=True))
    day = days_of(source)[0]
    assert source.classes == ("sport", "other") and source.total == 100
    assert [message.id for message in day[10:30]] == [message.id for message in day[30:]]
    assert [message.label for message in day[30:]] == truth_of(source)[10:30]


@pytest.mark.parametrize("drift", NEWS_DRIFTS[1:])
def test_news_has_the_drift_asked_for_and_no_other(drift):
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB

    days = days_of(news(drift, [], Sampling(1_000, 1_000, days=10)))
    shares = [np.mean([story.label == "sport" for story in day]) for day in days]
    words = CountVectorizer(binary=True).fit([story.text for day in days for story in day])
    early, late = (
        (words.transform([story.text for story in days[n]]), np.array([story.label for story in days[n]]))
        for n in (0, 6)
    )
    model = MultinomialNB(alpha=0.1).fit(early[0][:700], early[1][:700])
    loss = model.score(early[0][700:], early[1][700:]) - model.score(*late)
    assert (np.ptp(shares) > 0.15) == (drift == "priors")
    assert (loss > 0.08) == (drift in ("themes", "fickle"))
