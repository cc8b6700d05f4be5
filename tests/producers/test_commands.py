import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from priorflow.pipeline.engine.model import Model
from priorflow.producers import examples
from priorflow.producers.files.file_source import file_source
from tests.producers.read_sources import invoke
from tests.support import COMMAND


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=300)
    points = (rng.standard_normal((300, 2)) + 3 * labels[:, None]).round(3)
    body = "".join(f"{a},{b},{'xy'[label]}\n" for (a, b), label in zip(points, labels, strict=True))
    (tmp_path / "bare.csv").write_text(body)
    (tmp_path / "named.csv").write_text("a,b,kind\n" + body)
    return tmp_path


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def accuracy(result, folder):
    truth = [row[-1] for row in (folder / "bare.csv").read_text().split()]
    assert [prediction["id"] for prediction in lines(result)] == list(range(1, 301))
    return np.mean([prediction["label"] == label for prediction, label in zip(lines(result), truth, strict=True)])


@pytest.mark.parametrize(("file", "kind"), [("named.csv", "logistic"), ("bare.csv", "naive-bayes")])
def test_predict_answers_every_row_and_never_looks_at_its_label(file, kind, folder):
    invoke("fit", file, "--classifier", kind, "--out", "model")
    result = invoke("predict", file, "--model", "model")
    assert accuracy(result, folder) > 0.95
    (folder / "wrong.csv").write_text((folder / file).read_text().replace(",x", ",y"))
    assert invoke("predict", "wrong.csv", "--model", "model").stdout == result.stdout


def test_predict_matches_columns_to_the_models_features(folder):
    invoke("fit", "named.csv", "--out", "model")
    body = (folder / "bare.csv").read_text()
    expected = invoke("predict", "named.csv", "--model", "model").stdout
    assert invoke("predict", "-", "--model", "model", input="A,b,KIND\n" + body).stdout == expected
    assert (
        "trained on ['a']" in invoke("predict", "-", "--model", "model", input="c,b,kind\n" + body, fails=True).stderr
    )


def test_without_a_model_each_row_is_predicted_and_then_learnt(folder):
    result = invoke("predict", "named.csv", "--labels-per-day", 20)
    assert lines(result)[0]["label"] is None and accuracy(result, folder) > 0.85


def test_replay_keeps_a_tables_labels_from_the_worker_unless_asked():
    def labels(*options):
        result = invoke("replay", "file", "named.csv", "--label-field", "kind", "--out", "-", *options)
        assert {tuple(message["features"]) for message in lines(result)} == {("a", "b")}
        return ["label" in message for message in lines(result)]

    assert labels() == [False] * 300
    assert labels("--labels", "after") == [False, True] * 300
    assert labels("--labels", "teach") == [True] * 300


@pytest.mark.parametrize("file", ["named.csv", "bare.csv"])
def test_fit_calibrates_a_users_pipeline(file, folder):
    import skops.io
    from sklearn.linear_model import LogisticRegression

    rows = [row.split(",") for row in (folder / "bare.csv").read_text().split()]
    own = LogisticRegression().fit(np.array([row[:2] for row in rows], float), [row[2] for row in rows])
    skops.io.dump(own, "own.skops")
    invoke("fit", file, "--pipeline", "own.skops", "--out", "model")
    assert accuracy(invoke("predict", file, "--model", "model"), folder) > 0.95


def test_fit_stops_at_a_bad_line_and_keeps_the_old_model(folder):
    invoke("replay", "synthetic", "--holdout-out", "holdout.jsonl", "--holdout-size", 100)
    invoke("fit", "holdout.jsonl", "--out", "model")
    name, good = Model.load(folder / "model").name, (folder / "holdout.jsonl").read_text()
    for bad, cause in (("{", "cannot be read"), ('{"label":"car","scores":{"car":-3,"truck":2}}', "logits")):
        result = invoke("fit", "-", "--out", "model", input=f"{good}\n{bad}\n", fails=True)
        assert "line 102: " in result.stderr and cause in result.stderr
    assert Model.load(folder / "model").name == name


def test_a_refused_line_is_named_and_fails_the_command_after_the_rest(folder):
    result = invoke("replay", "file", "-", "--out", "out", input="a,b,label\n1,2,x\n3\n4,5,y\n", fails=True)
    assert "line 3: " in result.stderr and len((folder / "out").read_text().splitlines()) == 2


@pytest.mark.parametrize("command", ["fit", "predict", "replay file"])
def test_no_command_writes_over_its_input(command, folder):
    before = (folder / "named.csv").read_bytes()
    assert "also an input" in invoke(*command.split(), "named.csv", "--out", folder / "named.csv", fails=True).stderr
    assert (folder / "named.csv").read_bytes() == before


def test_too_many_examples_are_sampled_from_the_whole_file(folder, monkeypatch):
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 1_000)
    (folder / "many.jsonl").write_text('{"label":"a","text":"some words to fill the line"}\n' * 40_000)
    notices = []
    kept = examples.read_examples(file_source(folder / "many.jsonl"), notices.append)
    assert 600 < len(kept) <= 1_000 and np.mean(kept.rows) == pytest.approx(20_000, rel=0.1)
    assert "of the 40,000 examples" in notices[0]


def test_a_compressed_pipe_of_messages_needs_no_table_reader():
    line = b'{"id":1,"scores":{"a":0.5,"b":0.5}}\n'
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "replay", "file", "-", "--out", "-"]
    result = subprocess.run(command, input=gzip.compress(line), capture_output=True, check=True)
    assert result.stdout == line
    assert not any(name in result.stderr for name in (b"duckdb", b"sklearn", b"files.table_messages"))
