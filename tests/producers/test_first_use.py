"""What a newcomer's own files and slips lead to."""

import json
import os
import pty
import signal
import subprocess

import msgspec
import numpy as np
import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.sender import events_sender
from priorflow.pipeline.settings import Settings
from tests.made_up import answered
from tests.producers.read_sources import invoke, read
from tests.support import COMMAND, wait_until


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    risks = rng.random(200).round(3)
    rows = [(risk, "fraud" if rng.random() < risk else "ok") for risk in risks.tolist()]
    (tmp_path / "risks.csv").write_text("risk,label\n" + "".join(f"{risk},{label}\n" for risk, label in rows))
    nested = ({"tx": 1, "out": {"p": risk}, "truth": label} for risk, label in rows)
    (tmp_path / "risks.jsonl").write_text("\n".join(map(json.dumps, nested)))
    return tmp_path


def table(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)])


def test_a_running_number_is_the_id_and_no_feature(folder):
    first = read(folder, table("ticket,size,label", [(600 + n, n % 7, n % 2) for n in range(50)]))[0]
    assert (first.id, first.features) == (600, {"size": 0})


def test_a_sorted_feature_or_the_only_one_is_no_running_number(folder):
    assert "price" in read(folder, table("price,size,label", [(n * n, n % 7, n % 2) for n in range(50)]))[0].features
    assert "age" in read(folder, table("age,label", [(n, n % 2) for n in range(50)]))[0].features


def test_columns_numbered_after_integer_classes_are_scores(folder):
    rows = [(0.75, 0.25, 0), (0.5, 0.5, 1)]
    assert read(folder, table("p1,p0,label", rows))[0].scores == {"1": 0.75, "0": 0.25}
    assert read(folder, table("p7,p8,label", rows), scores_field="")[0].features == {"p7": 0.75, "p8": 0.25}


def test_a_calibration_is_not_silently_passed_over_where_no_scores_are_found():
    result = invoke("predict", "risks.csv", "--training-prior", "ok=1,fraud=1", fails=True)
    assert "--scores-field" in result.stderr and not result.stdout


def test_the_class_of_one_probability_is_stated():
    invoke("fit", "risks.csv", "--scores-field", "risk", "--classes", "ok,fraud", "--out", "model")
    result = invoke("predict", "risks.csv", "--model", "model", "--scores-field", "risk")
    assert "'risk' (the probability of 'fraud')" in result.stderr


@pytest.mark.parametrize(("classes", "swapped"), [("ok,fraud", False), ("fraud,ok", True)])
def test_fit_warns_of_swapped_classes(classes, swapped):
    result = invoke("fit", "risks.csv", "--scores-field", "risk", "--classes", classes, "--out", "model")
    assert ("worse than chance" in result.stderr) == swapped


def test_a_field_that_the_messages_lack_is_pointed_out():
    options = "risks.jsonl", "--scores-field", "out.p", "--classes", "ok,fraud"
    assert "--id-field names 'xt'" in invoke("predict", *options, "--id-field", "xt").stderr
    assert "-field names" not in invoke("predict", *options, "--id-field", "tx").stderr
    assert "label 'truth'" in invoke("fit", *options, "--out", "model").stderr


def test_one_cause_is_not_repeated_for_every_line():
    events = '{"scores":{"x":1,"y":1}}\n' * 500 + "{oops\n"
    said = invoke("predict", "-", "--training-prior", "a=1,b=1", input=events, fails=True).stderr.splitlines()
    assert len(said) == 14 and "490 more, up to line 500" in said[11] and "line 501" in said[12]


@pytest.mark.parametrize("command", ["predict", "replay file"])
def test_a_file_with_no_readable_line_leaves_an_earlier_output_alone(command, folder):
    (folder / "out").write_text("good")
    result = invoke(*command.split(), "risks.jsonl", "--text-field", "out.p", "--out", "out", fails=True)
    assert "no line of risks.jsonl" in result.stderr and (folder / "out").read_text() == "good"


def test_a_file_in_place_of_the_source_gets_the_right_spelling():
    assert "file risks.csv" in invoke("evaluate", "risks.csv", fails=True).stderr


def test_sigterm_leaves_no_draft(folder):
    with subprocess.Popen([*COMMAND, "replay", "synthetic", "--rate", "1000", "--out", "events"]) as process:
        wait_until(lambda: any(draft.stat().st_size for draft in folder.glob(".events*")))
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM and not list(folder.glob("*events*"))


def test_tail_on_a_quiet_topic_ends_with_its_reader(kafka, prefix):
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([*COMMAND, "tail", "--broker", kafka, "--prefix", prefix], stdout=writer, timeout=60, check=True)
    os.close(writer)


def test_tail_shows_priors_briefly_in_a_terminal(kafka, prefix):
    engine = Engine(Setup(Settings(tracker="none"), Model.from_training_prior({"a": 1, "b": 3})))
    answered(engine, [b'{"stream":"gate","scores":{"a":0.25,"b":0.75}}'])
    with events_sender(Cluster(kafka, f"{prefix}-sender", input_topic=f"{prefix}.priors")) as send:
        send([msgspec.json.encode(engine.reports()[0])], ["gate"])
    screen, terminal = pty.openpty()
    arguments = "tail", "--broker", kafka, "--prefix", prefix, "--show", "priors", "--count", "1"
    subprocess.run([*COMMAND, *arguments], stdout=terminal, timeout=60, check=True)
    with os.fdopen(screen) as shown, os.fdopen(terminal):
        assert shown.readline().split() == ["gate", "1", "events", "trust=1.00", "b=0.75", "a=0.25"]
