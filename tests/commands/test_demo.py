import json
import re

import numpy as np
import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.evaluation.frozen import FrozenLearner
from priorflow.pipeline.messages.json_codec import encode
from priorflow.pipeline.messages.wire import Prediction, WireMessage
from priorflow.pipeline.settings import Settings
from priorflow.producers.choices import Sampling
from priorflow.producers.source import Chunk
from priorflow.producers.synthetic.news import news
from priorflow.round_trip import RoundTrip
from priorflow.worker_process import Handled
from tests.made_up import lines, scored
from tests.support import run
from tests.worker.kafka_tools import in_order, wait_for


def accuracies(output, methods=("unadjusted", "adjusted")):
    return [float(re.search(rf"^ {method} +([\d.]+)%", output, re.MULTILINE)[1]) for method in methods]


def test_the_demo_needs_no_broker_and_shows_a_gain(tmp_path):
    unadjusted, adjusted = accuracies(run("demo", cwd=tmp_path).stdout)
    assert adjusted > unadjusted + 2
    assert not list(tmp_path.iterdir())


def test_the_embedded_cluster_drops_nothing_of_a_stream_far_past_its_size(tmp_path):
    examples, events = scored(70_000, labelled=1), scored(90_000)  # each is twice the 5 MB that it keeps
    (tmp_path / "long.jsonl").write_bytes(b"\n".join(lines(examples + events)))
    output = run("demo", "file", tmp_path / "long.jsonl", "--training-prior", "car=1,truck=1,bus=1").stdout
    assert "90,000 predictions, 70,000 labelled examples" in output


def test_the_demo_on_apache_kafka_retrains_daily_and_gives_what_predict_gives(kafka, prefix, tmp_path):
    output = run("demo", "news", "--broker", kafka, "--prefix", prefix, "--learner", "tix").stdout
    run("replay", "news", "--out", tmp_path / "news.jsonl")
    expected = list(map(json.loads, run("predict", tmp_path / "news.jsonl", "--learner", "tix").stdout.splitlines()))
    assert in_order(wait_for(kafka, f"{prefix}.predictions", len(expected))) == in_order(expected)
    assert len({row["model"] for row in expected}) > 10

    chunks = news("all", (), Sampling()).chunks()
    truth = {story.id: label for chunk in chunks for story, label in zip(chunk.messages, chunk.truth, strict=True)}
    frozen, *served = accuracies(output, ("frozen", "daily, unadjusted", "daily, adjusted"))
    right = [[row[field] == truth[row["id"]] for row in expected] for field in ("unadjusted_label", "label")]
    assert served == pytest.approx(100 * np.mean(right, axis=1), abs=0.01)
    assert frozen < served[0] - 10 and "Does daily learning help? Yes" in output


def test_the_frozen_learner_keeps_the_model_of_its_first_day():
    first, *later = (chunk.decoded[0] for chunk in news("all", (), Sampling(days=3)).chunks())
    frozen, engine = FrozenLearner(Setup(Settings())), Engine(Setup(Settings()))
    for day, taught in [(first, first), *((day, day.where(~day.labelled)) for day in later)]:
        expected = engine.process_and_train(taught).column(lambda answers: answers.unadjusted_labels)
        assert list(frozen.labels(day).values()) == expected.tolist()


class Record(bytes):
    def value(self):
        return self


def test_work_that_a_worker_repeats_counts_once_and_does_not_end_the_demo_early():
    answers = [Record(encode(Prediction(id, "s", None, "a", {}, {}, "a", "m"))) for id in range(4)]
    arriving = [answers[:2], answers[:2], answers[2:]]  # it lost its partition after two, and began again
    trip = RoundTrip(lambda *_: None, lambda wait: arriving.pop(0) if arriving else [], lambda: Handled(4, 2, 0), None)
    events = [WireMessage(id, "s", text="x") for id in range(4)]
    chunk = Chunk([events[0].with_label("a"), *events], list("aaabb"))
    trip.expect(chunk)
    trip.send(chunk.encoded, ["s"] * 5)
    trip.finish()
    assert (trip.answered, trip.examples, trip.board.totals[1].accuracy) == (4, 1, 0.5)


def test_labels_by_id_are_joined_with_a_wait_and_a_label_topic_is_refused(tmp_path):
    events = [{"id": id, "time": 1.7e9 + id, "scores": {"a": 0.7, "b": 0.3}} for id in range(50)]
    (tmp_path / "in.jsonl").write_bytes(b"\n".join(lines([*events, *({"id": id, "label": "a"} for id in range(20))])))
    demo = ("demo", "file", tmp_path / "in.jsonl", "--training-prior", "a=1,b=1")
    assert "50 predictions, 20 labelled examples" in run(*demo, "--label-wait", "1d").stdout
    refused = run(*demo, "--label-topic", "labels", check=False)
    assert refused.returncode == 2 and "demo takes no --label-topic" in refused.stderr
