import json
import re
import tracemalloc

import numpy as np
import pytest
from click.testing import CliRunner

from priorflow.cli import main
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.evaluation.protocols import compare_on_file
from priorflow.pipeline.evaluation.rows import LateLabels
from priorflow.pipeline.settings import LEARNERS, TRACKERS, Settings
from priorflow.producers.choices import Traffic
from priorflow.producers.synthetic.gaussian import synthetic
from tests.made_up import rows_of
from tests.support import run


def invoke(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), env={"COLUMNS": "400"}, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def table(output):
    """Method -> its figures, as printed."""
    rows = [re.split(r"\s{2,}", line.strip()) for line in output.splitlines() if re.search(r"\d%  ", line)]
    return {name: [float(cell.split()[0].rstrip("%")) for cell in cells] for name, *cells in rows}


def write_rows(path, shares, length=1_000, seed=0):
    """One feature, and a label that is `yes` with each share in turn."""
    random = np.random.default_rng(seed)
    labels = random.random(length * len(shares)) < np.repeat(shares, length)
    rows = [f"{random.normal(1.5 * label):.4f},{'yes' if label else 'no'}" for label in labels]
    path.write_text("\n".join(["x,label", *rows, ""]))
    return path


def test_synthetic_figures_are_those_of_predict(tmp_path):
    stream = ("synthetic", "--events", 6_000, "--streams", 2, "--late-labels", 0.05)
    figures = table(invoke("evaluate", *stream))
    assert set(figures) == {*TRACKERS, "classifier alone", "true prior (oracle)"}
    assert table(invoke("evaluate", *stream, "--report", tmp_path / "report.html")) == figures

    events, holdout, model, out = (tmp_path / name for name in ("in.jsonl", "holdout.jsonl", "model", "out.jsonl"))
    invoke("replay", *stream, "--out", events, "--holdout-out", holdout)
    invoke("fit", holdout, "--out", model)
    invoke("predict", events, "--model", model, "--out", out)
    chunks = list(synthetic(Traffic(events=6_000, streams=2)).chunks())
    truth = [label for chunk in chunks for label in chunk.truth]
    cars = np.concatenate([chunk.true_priors[:, 0] for chunk in chunks])
    predictions = list(map(json.loads, out.read_text().splitlines()))
    accuracy = 100 * np.mean([row["label"] == label for row, label in zip(predictions, truth, strict=True)])
    assert figures["adaptive"][0] == pytest.approx(
        np.abs([row["prior"]["car"] for row in predictions] - cars).mean(), abs=1e-4
    )
    assert figures["adaptive"][1] == pytest.approx(accuracy, abs=0.01)
    assert figures["classifier alone"][0] < figures["adaptive"][1] < figures["true prior (oracle)"][0] + 0.5


def test_learners_with_and_without_tracking():
    figures = table(invoke("evaluate", "news", "--days", 3))
    assert set(figures) == {learner + suffix for learner in LEARNERS for suffix in ("", " + tracking")}
    assert set(table(invoke("evaluate", "news", "--days", 2, "--learner", "tix", "--tracker", "none"))) == {
        "strawman",
        "tix",
    }


def test_a_drifting_file_is_helped_and_a_steady_one_is_not(tmp_path):
    drifting = invoke("evaluate", "file", write_rows(tmp_path / "a.csv", [0.5, 0.05, 0.95, 0.05, 0.95]))
    assert "without labels? Yes." in drifting and "first 1,000 rows" in drifting and "4,000 events" in drifting
    assert "without labels? Yes" not in invoke("evaluate", "file", write_rows(tmp_path / "b.csv", [0.5] * 5))
    assert (
        table(run("evaluate", "file", "-", input=(tmp_path / "a.csv").read_text()).stdout).keys()
        == table(drifting).keys()
    )


def test_options_for_a_file(tmp_path):
    path = write_rows(tmp_path / "a.csv", [0.5, 0.1])
    output = invoke("evaluate", "file", path, "--holdout-size", 300, "--late-labels", 0.2, "--label-delay", 7)
    assert "1,700 events" in output and "come 7 rows" in output and "tracked, 20% late labels" in table(output)
    invoke("fit", write_rows(tmp_path / "old.csv", [0.5], seed=1), "--out", tmp_path / "model")
    output = invoke("evaluate", "file", path, "--model", tmp_path / "model", "--objective", "f1", "--positive", "yes")
    assert "2,000 events" in output and "points of F1 of yes" in output


def test_the_truth_does_not_reach_the_method_without_labels():
    messages = [b'{"scores":{"a":%.2f,"b":0.5}}' % score for score in np.random.default_rng(0).uniform(0.1, 1, 2_000)]
    choices = []
    for label in "ab":
        model = Model.from_training_prior({"a": 1, "b": 1})
        comparison = compare_on_file(Settings(), model, LateLabels(0.5, 10, 0), traced=False)
        comparison.add(rows_of(messages, [label if n % 3 else "ba"["ab".index(label)] for n in range(len(messages))]))
        choices.append([total.chosen for total in comparison.board.totals])
    assert choices[0][:3] == choices[1][:3] and choices[0][3] != choices[1][3]


def test_memory_levels_off():
    rows = rows_of([b'{"scores":{"a":0.3,"b":0.7}}'] * 1_000, ["a", "b"] * 500)
    comparison = compare_on_file(
        Settings(), Model.from_training_prior({"a": 1, "b": 1}), LateLabels(0.05, 100, 0), False
    )
    comparison.add(rows)
    tracemalloc.start()
    for _ in range(20):
        comparison.add(rows)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 400_000  # 20 bytes a row


def test_a_new_class_and_empty_labels_are_accounted_for(tmp_path):
    path = write_rows(tmp_path / "a.csv", [0.5])
    path.write_text(path.read_text() + "0.3,maybe\n" * 10 + "0.3,\n" * 5)
    output = invoke("evaluate", "file", path)
    assert "10 rows have a class that it lacks, such as 'maybe'" in output and "807 events" in output


@pytest.mark.parametrize(("values", "cause"), [(2, "match none of the model's"), (1_500, "over 1,000 values")])
def test_the_wrong_label_column_gives_no_verdict(tmp_path, values, cause):
    invoke("fit", write_rows(tmp_path / "old.csv", [0.5]), "--out", tmp_path / "model")
    (tmp_path / "a.csv").write_text("x,label\n" + "".join(f"0.5,{row % values}\n" for row in range(1_500)))
    assert cause in invoke("evaluate", "file", tmp_path / "a.csv", "--model", tmp_path / "model", code=1)


def test_a_tiny_file_is_refused(tmp_path):
    assert "3 rows, too few" in invoke("evaluate", "file", write_rows(tmp_path / "a.csv", [0.5], length=3), code=1)


def test_a_failure_names_its_remedy_and_keeps_the_old_report(tmp_path):
    report = tmp_path / "report.html"
    report.write_text("old")
    output = invoke("evaluate", "file", write_rows(tmp_path / "sorted.csv", [0, 1]), "--report", report, code=1)
    assert "only the class 'no'" in output and "--holdout-size" in output
    assert report.read_text() == "old"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("synthetic --paper", "--paper is for"),
        ("news --training-prior a=1,b=1", "takes no model"),
        ("synthetic --training-prior a=1,b=1", "the model has the classes"),
        ("synthetic --classifier naive-bayes", "leave out --classifier"),
        ("news --positive nonsense", "not among"),
        ("synthetic --label-wait 2d", "takes no --label-wait"),
        ("synthetic --label-wait 2d --unlabelled car", "takes no --unlabelled"),
        ("news --summary-period 1h", "takes no --summary-period"),
        ("synthetic --report missing/report.html", "does not exist"),
    ],
)
def test_wrong_options(arguments, cause):
    result = CliRunner().invoke(main, ["evaluate", *arguments.split()], catch_exceptions=False)
    assert result.exit_code and cause in result.output


@pytest.mark.parametrize(
    ("name", "scored"),
    [
        ("insects.csv", 4_260),
        ("bank-additional-full.csv", 36_188),
        ("elec.csv", 40_312),
        ("occupancy/datatest.txt", 2_132),
        ("occupancy/datatest2.txt", 7_802),
        ("occupancy/datatraining.txt", 6_515),
    ],
)
def test_real_tables_go_through_as_they_stand(shared_data, name, scored):
    output = invoke("evaluate", "file", shared_data / "tables" / name)
    assert f"{scored:,} events scored" in output and "Would it help" in output
