"""A classifier's outputs are read rightly however they were saved, or else the error prints options that do it."""

import csv
import io
import json
import re
import shlex

import duckdb
import numpy as np
import pytest

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.producers.files.file_source import file_source
from priorflow.producers.files.reading import Reading
from tests.producers.read_sources import invoke, read

RNG = np.random.default_rng(5)
RISK = RNG.uniform(0.01, 0.99, 80).round(3)
SAFE = (1 - RISK).round(3)
TRUTH, GUESS = (RNG.random(80) < RISK).astype(int), (RISK > 0.5).astype(int)
SURE, AMOUNT, SHOP = np.maximum(RISK, SAFE), RNG.uniform(5, 90, 80).round(2), RNG.choice(["east", "west"], 80)
PAIRS = list(zip(SAFE.tolist(), RISK.tolist(), strict=True))


def spelt(numbers, no="ok", yes="bad"):
    return [(no, yes)[number] for number in numbers]


def packed(form):
    return {"probabilities": [form(safe, risk) for safe, risk in PAIRS], "label": TRUTH}


def saved(columns, kind):
    rows = list(zip(*(c.tolist() if isinstance(c, np.ndarray) else c for c in columns.values()), strict=True))
    if kind == "jsonl":
        return "".join(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    csv.writer(text := io.StringIO()).writerows([list(columns), *rows])
    return text.getvalue()


def assert_read_rightly(messages):
    """Each row has its own truth, and gives its own risk to the class that the truth calls 1."""
    labels = [message.label for message in messages]
    bad = labels[TRUTH.argmax()]
    assert [label == bad for label in labels] == TRUTH.astype(bool).tolist()
    scores = [message.scores for message in messages]
    risks = [s[bad] if isinstance(s, dict) else (s if isinstance(s, list) else [1 - s, s])[int(bad)] for s in scores]
    assert risks == pytest.approx(RISK, abs=1e-5)


CLEAR = {
    "booleans": {"score": RISK, "label": spelt(TRUTH, False, True)},
    "-1 and 1": {"scores": RISK, "label": spelt(TRUTH, -1, 1)},
    "1 and 2": {"proba": RISK, "target": TRUTH + 1},
    "no and yes": {"probability": RISK, "y": spelt(TRUTH, "No", "Yes")},
    "scikit-learn's names": {"y_pred_proba": RISK, "y_pred": GUESS, "y_test": TRUTH},
    "a probability named as a prediction": {"y_true": TRUTH, "y_pred": RISK},
    "the prediction last": {"churned": TRUTH, "score": RISK, "prediction": GUESS},
    "an unnamed prediction": {"churned": TRUTH, "score": RISK, "flagged": (RISK > 0.7).astype(int)},
    "confidence": {"true_label": spelt(TRUTH), "pred_label": spelt(GUESS), "confidence": SURE},
    "confidence in `label`": {"label": spelt(GUESS), "score": SURE, "gold": spelt(TRUTH)},
    "confidence, in capitals": {"mood": spelt(TRUTH), "predicted": spelt(GUESS, "OK", "BAD"), "score": SURE},
    "the prediction names the class": {"actual": spelt(TRUTH), "predicted": spelt(GUESS), "score": RISK},
    "the first class's": {"ok_prob": SAFE, "label": spelt(TRUTH)},
    "camel case": {"probBad": RISK, "probOk": SAFE, "trueLabel": spelt(TRUTH)},
    "with their maximum": {"p_bad": RISK, "p_ok": SAFE, "confidence": SURE, "outcome": spelt(TRUTH), "shop": SHOP},
    "numbered, for 1 and 2": {"p1": RISK, "p0": SAFE, "label": TRUTH + 1},
    "beside text": {"text": [f"some more words on {n}" for n in range(80)], "score": RISK, "label": TRUTH},
    "in quotes": {"text": ["hello"] * 80, "score": list(map(str, RISK)), "label": TRUTH},
    "NumPy's array": packed(lambda *pair: str(np.array(pair))),
    "NumPy's repr": packed(lambda *pair: repr(np.array(pair, np.float32))),
    "NumPy's scalars": packed(lambda *pair: str(list(np.array(pair)))),
    "a tuple": packed(lambda *pair: str(pair)),
    "a dict": packed(lambda safe, risk: {1: risk, 0: safe}),
    "Hugging Face": packed(lambda safe, risk: [{"label": "1", "score": risk}, {"label": "0", "score": safe}]),
    "Spark": packed(lambda *pair: {"type": 1, "values": list(pair)})
    | {"rawPrediction": [{"type": 1, "values": [-2.5, 2.5]}] * 80},
    "sparse Spark": packed(lambda safe, risk: {"type": 0, "size": 2, "indices": [1, 0], "values": [risk, safe]}),
}
UNCLEAR = {
    "two possible labels": ({"churned": TRUTH, "score": RISK, "member": TRUTH[::-1]}, "--label-field churned"),
    "two named labels": ({"score": RISK, "class": SHOP, "label": TRUTH}, "--label-field label"),
    "`label` is the prediction": ({"label": GUESS, "score": RISK, "is bad": TRUTH}, "--label-field 'is bad'"),
    "an unnamed probability": ({"risk": RISK, "label": TRUTH}, "--scores-field risk"),
    "among features": ({"amount": AMOUNT, "risk_score": RISK, "label": TRUTH}, "--scores-field risk_score"),
    "one that forecasts the label": ({"oof": RISK, "amount": AMOUNT, "target": TRUTH}, "--scores-field oof"),
    "named as other classes": ({"p_spam": RISK, "p_ham": SAFE, "label": TRUTH}, "--classes 1,0"),
    "two models": ({"prob_old": RISK[::-1], "prob_new": RISK, "label": TRUTH}, "--scores-field prob_new"),
    "classes in words": ({"score": RISK, "label": spelt(TRUTH)}, "--classes ok,bad"),
    "whose confidence": ({"output": GUESS, "score": SURE, "truth": TRUTH}, "--scores-field output,score"),
    "two times": (
        {"opened": ["2026-03-01"] * 80, "closed": ["2026-03-02"] * 80, "score": RISK, "label": TRUTH},
        "--time-field opened",
    ),
}


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("case", CLEAR)
def test_one_sensible_reading_is_taken(case, kind, tmp_path):
    assert_read_rightly(read(tmp_path, saved(CLEAR[case], kind)))


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("case", UNCLEAR)
def test_a_doubt_stops_and_prints_the_option_that_settles_it(case, kind, tmp_path):
    columns, printed = UNCLEAR[case]
    with pytest.raises(PriorflowError, match=rf"{re.escape(printed)}.* Its columns are '{next(iter(columns))}'"):
        read(tmp_path, saved(columns, kind))
    flag, value = shlex.split(printed)
    fields = {flag[2:].replace("-", "_"): tuple(value.split(",")) if flag == "--classes" else value}
    assert_read_rightly(read(tmp_path, saved(columns, kind), **fields))


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "outputs",
    [
        {"prediction": GUESS, "amount": AMOUNT},
        {"logit_0": -AMOUNT, "logit_1": AMOUNT},
        {"score": RISK * 100},
        {"cat": RISK, "dog": SAFE},
    ],
    ids=lambda outputs: ",".join(outputs),
)
def test_outputs_are_trained_on_only_when_asked(outputs, kind, tmp_path):
    content = saved(outputs | {"label": TRUTH}, kind)
    with pytest.raises(PriorflowError, match=r"looks like a classifier's output.*--scores-field ''"):
        read(tmp_path, content)
    assert list(read(tmp_path, content, scores_field="")[0].features) == list(outputs)


def test_what_the_prediction_never_says_is_not_the_label(tmp_path):
    with pytest.raises(PriorflowError, match="no column looks like the true label"):
        read(tmp_path, saved({"pred": GUESS, "correct": GUESS == TRUTH, "prob": RISK}, "csv"))


def test_a_score_that_is_no_probability_is_a_feature(tmp_path):
    assert (
        "credit_score" in read(tmp_path, saved({"credit_score": AMOUNT, "shop": SHOP, "y": TRUTH}, "csv"))[0].features
    )


def test_names_beat_the_order_of_classes(tmp_path):
    for columns in ({"p_bad": RISK, "p_ok": SAFE}, {"p_ok": SAFE}, {"p1": RISK, "p0": SAFE}):
        assert_read_rightly(read(tmp_path, saved(columns | {"y": spelt(TRUTH)}, "csv"), classes=("ok", "bad")))
    with pytest.raises(PriorflowError, match="against the order of --classes"):
        read(tmp_path, saved({"p_bad": RISK, "p_fine": SAFE, "y": spelt(TRUTH)}, "csv"), classes=("ok", "bad"))


def test_other_classes_share_what_a_confidence_leaves(tmp_path):
    first, second, _ = read(tmp_path, "truth,prediction,confidence\na,b,0.8\nb,c,0.2\nc,c,0.9\n")
    assert first.scores == pytest.approx({"a": 0.1, "b": 0.8, "c": 0.1})
    assert max(second.scores, key=second.scores.get) == "c"


def test_a_confidence_without_its_prediction_is_refused(tmp_path):
    rows = read(tmp_path, "y,pred,conf\na,b,0.8\nb,,0.7\nb,a,0.9\n", refused=(refused := {}))
    assert len(rows) == 2 and refused == {3: "'pred' is empty"}


def test_a_stray_label_does_not_make_a_probability_a_confidence(tmp_path):
    with pytest.raises(PriorflowError, match="scores for 2 classes"):
        read(tmp_path, saved({"label": [*spelt(TRUTH)[1:], "unsure"], "pred": spelt(GUESS), "score": RISK}, "csv"))


def test_a_probability_may_be_rounded_past_its_bounds(tmp_path):
    assert [row.scores["1"] for row in read(tmp_path, "score,y\n1.00002,1\n-0.00001,0\n0.5,1\n")] == [1, 0, 0.5]


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "index"])
def test_pandas_index_is_no_feature(index, tmp_path):
    columns = {index: RNG.permutation(80), "id": [f"e{n}" for n in range(80)], "amount": AMOUNT, "label": TRUTH}
    first = read(tmp_path, saved(columns, "csv"))[0]
    assert (first.id, list(first.features)) == ("e0", ["amount"])


def test_labels_that_differ_only_in_case_are_pointed_out(tmp_path):
    read(tmp_path, "a,label\n2,ok\n3,Ok\n", notices=(notices := []))
    assert "'ok' and 'Ok' differ only in case" in notices[1]


def test_a_nested_field_is_found_though_some_lines_lack_it(tmp_path):
    content = '{"out": {"p": 0.25}, "y": 0}\n{"out": null, "y": 1}\n'
    (row,) = read(tmp_path, content, refused=(refused := {}))
    assert (row.scores["1"], list(refused)) == (0.25, [2])


def test_messages_say_what_was_read_and_what_was_not(tmp_path):
    read(tmp_path, '{"created_at": 5, "scores": {"a": 1}, "label": "a"}', notices=(notices := []))
    assert "label 'label'; scores 'scores'; left out 'created_at'; --time-field created_at" in notices[0]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_file_of_labels_needs_ids_and_no_input(kind, tmp_path):
    def labels(**columns):
        (tmp_path / "labels").write_text(saved(columns, kind))
        (chunk,) = file_source(tmp_path / "labels", Reading(only_labels=True)).chunks()
        return chunk.messages

    found = labels(order_id=["a", "b", "a"], time=[5, 6, 7], score=[0.5, 0.2, 0.1], label=["ok", None, "bad"])
    assert found == [WireMessage("a", None, 5, "ok"), WireMessage("a", None, 7, "bad")]
    with pytest.raises(PriorflowError, match="--id-field ticket"):
        labels(ticket=range(80), label=TRUTH)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("id,label\ne1,bad\ne2,\n", []),
        ('{"id":"e1","label":"bad"}', []),
        ('{"key":"e1","truth":"bad"}', ["--id-field", "key", "--label-field", "truth"]),
    ],
)
def test_replay_sends_labels_by_id(content, options):
    sent = invoke("replay", "file", "-", "--out", "-", *options, input=content).stdout
    assert json.loads(sent) == {"id": "e1", "label": "bad"}


@pytest.mark.parametrize("ending", ["csv", "tsv", "CSV.gz", "parquet", "jsonl.gz", "jsonl.zst"])
def test_output_follows_the_extension(ending, tmp_path):
    messages = [{"id": "007", "scores": {"a": 0.25, "b": 0.75}}, {"id": 8, "time": 1.5, "text": 'x,"y"\nz'}]
    invoke(
        "replay", "file", "-", "--out", out := tmp_path / f"out.{ending}", input="\n".join(map(json.dumps, messages))
    )
    if "jsonl" in ending:
        assert b"scores" not in out.read_bytes()[:16]
        assert list(map(json.loads, invoke("replay", "file", out, "--out", "-").stdout.splitlines())) == messages
        return
    table = duckdb.read_parquet(str(out)) if ending == "parquet" else duckdb.read_csv(str(out))
    assert table.columns == ["id", "scores.a", "scores.b", "time", "text"]
    assert table.fetchall() == [("007", 0.25, 0.75, None, None), ("8", None, None, 1.5, 'x,"y"\nz')]
