import json
import random

import numpy as np
import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.settings import TRACKERS, Settings
from tests.made_up import CLASSES, answered, calibration, decode, fitted, lines, predictions, scored, stories

BAD = {
    b"{not json": "json",
    b"": "json",
    b"\xff\xfe": "json",
    b"null": "schema",
    b"[1]": "schema",
    b'{"stream": "s0"}': "schema",
    b'{"stream": "s0", "scores": {"car": NaN, "truck": 1, "bus": 0}}': "json",
    b'{"stream": "s0", "scores": {"car": null, "truck": 1, "bus": 0}}': "schema",
    b'{"stream": "s0", "scores": {"car": -0.1, "truck": 1, "bus": 0.1}}': "scores",
    b'{"stream": "s0", "scores": {"car": 0, "truck": 0, "bus": 0}}': "scores",
    b'{"stream": "new", "scores": {"car": 0, "truck": 0, "bus": 0}}': "scores",
    b'{"stream": "s0", "scores": {"car": 4.2, "truck": 0.3, "bus": 1.1}}': "scores",
    b'{"stream": "s0", "scores": {}}': "scores",
    b'{"stream": "s0", "scores": [0.5, 0.5]}': "scores",
    b'{"stream": "s0", "text": "no scores"}': "scores",
    b'{"stream": "s0", "scores": {"car": 0.5, "truck": 0.3, "tram": 0.2}}': "class",
    b'{"stream": "s0", "scores": {"car": 0.5, "truck": 0.5, "bus": 0}, "time": "noon"}': "time",
    b'{"stream": "s0", "scores": [0.5, 0.5, 0], "x": ' + b"[" * 5000 + b"]" * 5000 + b"}": "limit",
}


@pytest.fixture(scope="module")
def model():
    return calibration()


def mixed_streams():
    queues = [scored(2000, streams=3, labelled=0.1), stories(4)]
    picks = [number for number, queue in enumerate(queues) for _ in queue]
    random.Random(0).shuffle(picks)
    return lines(queues[pick].pop(0) for pick in picks)


@pytest.mark.parametrize("tracker", TRACKERS)
@pytest.mark.parametrize("with_model", [True, False])
def test_batch_sizes_and_restarts_change_nothing(model, tracker, with_model):
    settings, model, raw = Settings(tracker=tracker, labels_per_day=20), model if with_model else None, mixed_streams()
    whole = Engine(Setup(settings, model))
    expected = answered(whole, raw).predictions
    rng, engine, got, start = random.Random(tracker), Engine(Setup(settings, model)), [], 0
    while start < len(raw):
        end = start + rng.choice([1, 2, 7, 60, 300])
        got += answered(engine, raw[start:end]).predictions
        saved, engine, start = (
            {name: engine.streams[name].save() for name in engine.streams},
            Engine(Setup(settings, model)),
            end,
        )
        assert [engine.restore(name, parts) for name, parts in saved.items()] == [None] * len(saved)
    assert got == expected
    assert engine.reports() == whole.reports()


def test_a_stream_is_predicted_the_same_alone_as_among_others(model):
    messages = scored(900, streams=3)
    among = [row for row in predictions(messages, model) if row["stream"] == "s1"]
    assert among == predictions([message for message in messages if message["stream"] == "s1"], model)


def test_online_em_follows_the_papers_equation_4():
    messages, training = scored(300), np.array([0.5, 0.3, 0.2])
    model = Model.from_training_prior(dict(zip(CLASSES, training, strict=True)))
    prior = training
    for message, row in zip(messages, predictions(messages, model, tracker="oem", forgetting=0.05), strict=True):
        joint = np.array(list(message["scores"].values())) / training * prior
        assert list(row["prior"].values()) == pytest.approx(prior, abs=1e-5)
        assert list(row["probabilities"].values()) == pytest.approx(joint / joint.sum(), abs=1e-4)
        prior = 0.95 * prior + 0.05 * joint / joint.sum()


def test_bad_messages_harm_neither_their_batch_nor_the_state(model):
    good = lines(scored(60))
    clean, dirty = Engine(Setup(Settings(), model)), Engine(Setup(Settings(), model))
    outcome = answered(dirty, [*good[:30], *BAD, *good[30:]])
    assert outcome.predictions == answered(clean, good).predictions
    assert [(item.row, item.reason) for item in outcome.rejected] == list(enumerate(BAD.values(), 30))
    assert {name: dirty.streams[name].save() for name in dirty.streams} == {"s0": clean.streams["s0"].save()}


def test_a_label_of_an_unknown_class_is_refused_and_changes_no_prediction_but_counts_as_an_error(model):
    good, engine = scored(60), Engine(Setup(Settings(), model))
    outcome = answered(engine, [*good[:30], good[29] | {"label": "tram"}, *good[30:]])
    assert outcome.predictions == answered(Engine(Setup(Settings(), model)), good).predictions
    assert [(item.row, item.reason) for item in outcome.rejected] == [(30, "class")]
    assert [(report.labels, report.adjusted_correct) for report in engine.reports()] == [(1, 0)]


def test_a_message_fares_the_same_alone_as_beside_an_odd_one(model):
    rng, raw = random.Random(2), lines(scored(1500, streams=2, labelled=0.2))
    pieces = [b'""', b"null", b"-", b"000", b" ", b'"label":"",', b'"text":"a",', b'"x":1,', b"n" * 1100, b"e9"]
    for row, line in enumerate(raw):
        at = rng.choice([rng.randrange(len(line)), 1, line.index(b'"time": ') + 8, line.index(b'"stream": ') + 10])
        raw[row] = line[:at] + rng.choice(pieces) + line[at + rng.choice([0, 4, 10]) :]
    alone, together = Engine(Setup(Settings(), model)), answered(Engine(Setup(Settings(), model)), [b"odd", *raw])
    outcomes = [answered(alone, [line]) for line in raw]
    assert [line for outcome in outcomes for line in outcome.predictions] == together.predictions
    assert [item.detail for outcome in outcomes for item in outcome.rejected] == [
        item.detail for item in together.rejected[1:]
    ]
    assert len(together.predictions) > 100


def test_a_class_that_the_holdout_lacks_is_named_and_not_tracked():
    holdout = scored(600, labelled=1, prior=(0.5, 0.5, 0))
    engine = Engine(Setup(Settings(), fitted(holdout)))
    last = json.loads(answered(engine, lines(scored(2000, prior=(0.1, 0.1, 0.8)))).predictions[-1])
    (report,) = engine.reports()
    assert "no example of ['bus']" in report.notice
    assert last["prior"]["bus"] <= 1.01 * report.training_prior["bus"]


def test_fuzzed_messages_that_are_refused_leave_no_trace(model):
    rng, raw = random.Random(1), mixed_streams()
    pieces = [b'"', b"null", b"-", b"e308", b"0", b'"label":"car",', b'"features":[1],', b'"time":1e9,', b"{}", b"\xc3"]
    for row in rng.sample(range(len(raw)), 1200):
        at = rng.randrange(len(raw[row]))
        raw[row] = raw[row][:at] + rng.choice(pieces) + raw[row][at + rng.randint(0, 4) :]
    dirty, clean = (Engine(Setup(Settings(labels_per_day=10), model)) for _ in range(2))
    outcome = answered(dirty, raw)
    refused = {item.row for item in outcome.rejected}
    counted = {item.row for item in outcome.rejected if item.reason == "class" and "label" in item.detail}
    accepted = [line for row, line in enumerate(raw) if row not in refused - counted]
    assert len(refused) > 500
    assert len(outcome.predictions) == sum(decode(line).label is None for line in accepted)
    assert outcome.predictions == answered(clean, accepted).predictions
    assert {name: dirty.streams[name].save() for name in dirty.streams} == {
        name: clean.streams[name].save() for name in clean.streams
    }


def test_rounded_reordered_and_top_k_scores_are_ordinary(model):
    spellings = [
        {"car": 0.6, "truck": 0.2, "bus": 0.2},
        {"bus": 0.2, "car": 0.6, "truck": 0.2},
        {"car": 0.6},
        [0.6, 0.2, 0.2],
    ]
    rows = predictions([{"stream": n, "scores": scores} for n, scores in enumerate([*spellings, [0.33] * 3])], model)
    assert len(rows) == 5
    assert all(row["probabilities"] == pytest.approx(rows[0]["probabilities"]) for row in rows[:4])


def test_class_names_that_need_escaping_stay_text():
    names = ['a"b', "<script>\\\n x"]
    (row,) = predictions(
        [{"scores": dict(zip(names, [0.9, 0.1], strict=True))}], Model.from_training_prior(dict.fromkeys(names, 1))
    )
    assert (list(row["probabilities"]), row["label"]) == (names, names[0])


def test_the_order_in_which_classes_were_named_never_flips_one_probability():
    holdout = [{"scores": {"1": p, "0": 1 - p}, "label": int(p > 0.5)} for p in np.linspace(0.01, 0.99, 50).tolist()]
    for model in (Model.from_training_prior({"1": 1, "0": 9}), fitted(holdout)):
        assert predictions([{"scores": 0.03}], model)[0]["label"] == "0"
    outcome = answered(
        Engine(Setup(Settings(), Model.from_training_prior({"fraud": 1, "ok": 9}))), [b'{"scores": 0.03}']
    )
    assert "with --classes" in outcome.rejected[0].detail


def test_scores_without_a_model_do_not_lose_a_rare_class():
    rng = np.random.default_rng(0)
    rare = rng.random(6000) < 0.03
    odds = 0.03 / 0.97 * np.exp(3 * (rng.standard_normal(6000) + 3 * rare) - 4.5)
    rows = predictions([{"scores": float(p)} for p in odds / (1 + odds)])
    errors = [np.mean([row[key] == "1" for row in rows] != rare) for key in ("label", "unadjusted_label")]
    assert rows[0]["model"] == "warm-up" != rows[-1]["model"]
    assert errors[0] <= 1.1 * errors[1]


def test_an_event_before_any_model_gets_a_null_label_and_a_reason():
    first, *_, last = predictions([{"id": 1, "text": "early"}, *stories(1, stream="default")], labels_per_day=20)
    assert first["label"] is None
    assert "20 labelled examples" in first["reason"]
    assert last["label"] in CLASSES
    assert "reason" not in last


def test_a_given_classifier_stays_unless_a_learner_is_named():
    classifier = fitted(stories(5))
    assert {row["model"] for row in predictions(stories(2), classifier, labels_per_day=20)} == {classifier.name}
    early, *_, late = predictions([stories(1)[-1], *stories(2)], classifier, labels_per_day=20, learner="tix")
    assert early["model"] == classifier.name != late["model"]


def test_a_wrong_feature_count_is_refused():
    examples = [{"features": [n % 2 + n / 100, 1], "label": n % 2} for n in range(40)]
    outcome = answered(Engine(Setup(Settings(), fitted(examples))), lines([{"features": [1]}, {"features": [1, 1]}]))
    assert ([item.reason for item in outcome.rejected], list(outcome.rows)) == (["input"], [1])


def test_streams_past_the_limit_are_refused_and_the_others_go_on(model, monkeypatch):
    monkeypatch.setattr("priorflow.pipeline.engine.engine.MAX_STREAMS", 2)
    outcome = answered(
        Engine(Setup(Settings(), model)), lines({"stream": name, "scores": [1, 0, 0]} for name in "abcab")
    )
    assert ([(item.row, item.reason) for item in outcome.rejected], list(outcome.rows)) == (
        [(2, "limit")],
        [0, 1, 3, 4],
    )


@pytest.mark.parametrize(
    ("settings", "classes", "says", "truck_prior"),
    [
        (Settings(tracker="oem"), CLASSES, "priors carry over", 0.8),
        (Settings(), ("truck", "bus", "car"), "priors carry over", 0.8),
        (Settings(), ("cat", "dog"), "start again", None),
    ],
)
def test_a_restart_with_another_set_up_keeps_the_prior_where_it_can(model, settings, classes, says, truck_prior):
    before, after = (
        Engine(Setup(Settings(), model)),
        Engine(Setup(settings, Model.from_training_prior(dict.fromkeys(classes, 1)))),
    )
    answered(before, lines(scored(3000)))
    assert says in after.restore("s0", before.streams["s0"].save())
    (report,) = after.reports()
    assert report.events == 3000
    (next_one,) = answered(after, [{"stream": "s0", "scores": dict.fromkeys(classes, 0.3)}]).predictions
    assert json.loads(next_one)["prior"].get("truck") == (truck_prior and pytest.approx(truck_prior, abs=0.08))


def test_examples_outlast_a_spell_with_a_given_classifier():
    settings, messages = Settings(labels_per_day=20), lines(stories(3))
    first, spell, last = Engine(Setup(settings)), Engine(Setup(settings, fitted(messages))), Engine(Setup(settings))
    answered(first, messages)
    spell.restore("wire", first.streams["wire"].save())
    last.restore("wire", spell.streams["wire"].save())
    assert json.loads(answered(last, messages[-1:]).predictions[0])["model"] == first.reports()[0].model


def test_the_report_counts_labels_and_the_last_finished_days_f1():
    day = 86_400
    labelled = [(0, 0.1), (0, 0.9), (1, 0.9), (1, 0.9)]
    messages = [{"time": day, "scores": p, "label": label} for label, p in labelled] + [
        {"time": 2 * day, "scores": 0.5}
    ]
    engine = Engine(Setup(Settings(tracker="none"), Model.from_training_prior({"0": 1, "1": 1})))
    answered(engine, lines(messages))
    (report,) = engine.reports()
    assert (report.events, report.labels, report.unadjusted_correct, report.labels_today) == (1, 4, 3, 0)
    assert report.daily_f1 == pytest.approx((2 / 3 + 4 / 5) / 2)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: b"\x80\x04" + data, "not a priorflow model"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: data[:-1] + b"\x01", "checksum"),
        (lambda data: data.replace(b"version\x01", b"version\x07", 1), "version 7"),
    ],
)
def test_a_model_file_that_is_not_whole_is_refused(model, damage, complaint):
    with pytest.raises(PriorflowError, match=complaint):
        Model.from_bytes(damage(model.to_bytes()), "m")
