"""Labels by id: what the engine is taught, and that batches and restarts do not change it."""

import json
import random
from collections import Counter

import pytest

from priorflow.pipeline.engine.local_run import LocalRun
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.labels import join as join_module
from priorflow.pipeline.labels.join import LabelJoin
from priorflow.pipeline.labels.matching import Rules
from priorflow.pipeline.messages.json_codec import decode_events, encode_predictions
from priorflow.pipeline.settings import Settings
from tests.made_up import CLASSES, MIDNIGHT, calibration, labelled_later, lines, scored, stories

HOUR = 3600


@pytest.fixture(scope="module")
def model():
    return calibration()


def event(number, seconds=None, stream="s", **more):
    time = MIDNIGHT + (number if seconds is None else seconds)
    return {"id": f"e{number}", "stream": stream, "time": time, "scores": {"a": 0.25, "b": 0.75}} | more


def label(number, name, **more):
    return {"id": f"e{number}", "label": name} | more


def taught(messages, wait=100, unlabelled=None):
    """(stream, seconds, label) for each example; a retraction's label begins with a minus. And the labels left over."""
    join = LabelJoin(Rules(wait, unlabelled, False, lambda has_scores, name: True), {})
    events = join.join(decode_events(lines(messages))[0], int).events
    examples = events.where(events.labelled)
    names = [
        "-" * retracts + name
        for name, retracts in zip(examples.labels.tolist(), examples.retractions.tolist(), strict=True)
    ]
    lessons = zip(examples.streams.tolist(), (examples.times - MIDNIGHT).tolist(), names, strict=True)
    return list(lessons), [early.ticket for early in join.early]


@pytest.mark.parametrize(
    ("messages", "lessons"),
    [
        ([event(1), event(2), label(1, "a")], [("s", 1, "a")]),
        ([event(1), *[label(1, "a")] * 50], [("s", 1, "a")]),
        ([*[event(1, label="a")] * 50], [("s", 1, "a")]),
        ([event(1), event(1), event(1), label(1, "a"), event(1), label(1, "a")], [("s", 1, "a")]),
        ([event(1), label(1, "a"), label(1, "b")], [("s", 1, "a"), ("s", 1, "-a"), ("s", 1, "b")]),
        ([event(1), event(1, label="a"), label(1, "a")], [("s", 1, "a")]),
        ([label(2, "b"), event(1), event(2)], [("s", 2, "b")]),
        ([event(1), event(1, stream="t"), label(1, "a", stream="t")], [("t", 1, "a")]),
        ([event(1, id=7), label(1, "a", id="7")], [("s", 1, "a")]),
    ],
    ids=["late", "repeated", "whole", "resent", "corrected", "both ways", "early", "named stream", "number or text"],
)
def test_the_last_label_wins_and_counts_once(messages, lessons):
    assert taught(messages) == (lessons, [])


def test_a_label_is_left_over_if_its_id_is_unknown_or_its_wait_has_ended():
    events = [event(number) for number in range(200)]
    assert taught([*events, label(3, "a"), label(999, "a"), label(150, "b")]) == ([("s", 150, "b")], [200, 201])


def test_a_few_stray_dates_end_no_wait():
    strays = [event(100 + number, seconds) for number, seconds in enumerate([1e9, -1e9, 1e9])]
    assert taught([*map(event, range(20)), *strays, event(21), label(0, "a")]) == ([("s", 0, "a")], [])


def test_silence_becomes_the_given_class_when_the_wait_ends_and_all_are_taught_in_order():
    messages = [event(0), event(1), event(2), label(1, "b"), *(event(number, 102.5) for number in range(3, 12))]
    assert taught(messages[:4], unlabelled="a") == ([], [])
    assert taught(messages, unlabelled="a") == ([("s", 0, "a"), ("s", 1, "b"), ("s", 2, "a")], [])


@pytest.mark.parametrize("seed", range(10))
def test_what_is_taught_comes_to_each_events_last_label(seed):
    rng = random.Random(seed)
    sent = [
        event(number, stream=f"s{number % 3}") if rng.random() < 0.5 else label(number, rng.choice("ab"))
        for number in rng.choices(range(40), k=300)
    ]
    seen = {message["id"] for message in sent if "scores" in message}
    last = {message["id"]: message["label"] for message in sent if "label" in message and message["id"] in seen}
    net = Counter()
    for _, seconds, name in taught(sent)[0]:
        net[f"e{seconds:.0f}", name.lstrip("-")] += -1 if name.startswith("-") else 1
    assert {pair: count for pair, count in net.items() if count} == dict.fromkeys(last.items(), 1)


def results(messages, setup, sizes=None, restarts=0.0):
    """Predictions, summaries and reports. No label may be waiting for its event at a restart."""
    run, rng, predictions, summaries, start = LocalRun(setup), random.Random(0), [], {}, 0
    while start < len(messages):
        size = rng.choice(sizes or [len(messages)])
        answers, refused = run.process(decode_events(lines(messages[start : start + size]))[0], lambda row: ("", row))
        assert not refused
        predictions, start = predictions + encode_predictions(answers), start + size
        summaries |= {(summary.stream, summary.start): summary for summary in run.summaries()}
        if rng.random() < restarts:
            before, run = run.engine, LocalRun(setup)
            for name in before.streams:
                run.engine.restore(
                    name, {key: part() if callable(part) else part for key, part in before.save(name).items()}
                )
                run.join.directory.include(name)
    return predictions, summaries, sorted(run.engine.reports(), key=lambda report: report.stream)


@pytest.mark.parametrize("unlabelled", [None, "truck"])
@pytest.mark.parametrize("kind", ["scores", "text"])
def test_batch_sizes_and_restarts_change_nothing(model, kind, unlabelled):
    examples = scored(3000, streams=3, labelled=0.3) if kind == "scores" else stories(8)
    messages = labelled_later(examples, delay=50, wrong_first=0.2)
    wait = HOUR if kind == "scores" else 50 * HOUR
    setup = Setup(Settings(label_wait=wait, unlabelled=unlabelled, labels_per_day=20), model)
    whole = results(messages, setup)
    assert sum(report.labels for report in whole[2]) > 50
    assert results(messages, setup, sizes=[1, 7, 90, 400], restarts=0.3) == whole


def test_a_label_by_id_teaches_what_the_whole_example_would(model):
    messages = labelled_later(scored(3000, labelled=0.3), delay=50)
    events = {message["id"]: message for message in messages if "scores" in message}
    repeated = [events[message["id"]] | message for message in messages]
    by_id, *_ = results(messages, Setup(Settings(label_wait=HOUR), model))
    whole, *_ = results(repeated, Setup(Settings(), model))
    for ours, theirs in zip(map(json.loads, by_id), map(json.loads, whole), strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"], abs=1e-4)


def test_labels_score_what_their_events_were_served(model):
    examples = scored(3000, labelled=1)
    served, summaries, (report,) = results(labelled_later(examples, delay=200), Setup(Settings(label_wait=HOUR), model))
    right = [json.loads(row)["label"] == example["label"] for row, example in zip(served, examples, strict=True)]
    assert (report.labels, report.adjusted_correct) == (3000, sum(right))
    for hour in range(8):
        assert summaries["s0", MIDNIGHT + hour * HOUR].accuracy.estimate == pytest.approx(
            sum(right[360 * hour : 360 * (hour + 1)]) / 360, abs=1e-3
        )


def test_past_the_limit_the_oldest_events_go_and_the_stream_says_so(model, monkeypatch):
    monkeypatch.setattr(join_module, "MAX_WAITING_BYTES", 100_000)
    run = LocalRun(Setup(Settings(label_wait=1e9), model))
    for messages in scored(5000), [label(0, CLASSES[0]), label(4999, CLASSES[0])]:
        run.process(decode_events(lines(messages))[0], lambda row: ("", row))
    (report,) = run.engine.reports()
    assert "forgotten before their labels were due" in report.notice
    assert (report.labels, [place for place, _ in run.unmatched_labels()]) == (1, [("", 0)])


@pytest.mark.parametrize("unlabelled", [None, "car"])
def test_a_class_that_the_model_lacks_is_reported_and_counts_as_its_error(model, unlabelled):
    run = LocalRun(Setup(Settings(label_wait=2 * HOUR, unlabelled=unlabelled), model))
    messages = [*scored(360), *(label(number, "bicycle") for number in [*range(360), 0])]
    _, refused = run.process(decode_events(lines(messages))[0], lambda row: ("", row))
    (summary,) = run.summaries()
    assert [refusal.reason for _, refusal in refused] == ["class"] * 360
    assert (summary.labels, summary.accuracy.estimate, summary.shares["(other)"].estimate) == (360, 0, 1)


def test_examples_that_come_before_their_periods_events_count_in_it(model):
    run = LocalRun(Setup(Settings(), model))
    for hour in range(3):
        for messages in scored(20, labelled=1, first=360 * hour), scored(100, first=360 * hour + 20):
            run.process(decode_events(lines(messages))[0], lambda row: ("", row))
    assert [(summary.labels, summary.events) for summary in run.summaries()] == [(20, 100)] * 3
