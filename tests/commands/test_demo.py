import json
import re

from tests.made_up import lines, scored
from tests.support import run
from tests.worker.kafka_tools import in_order, wait_for


def accuracies(output):
    return [
        float(re.search(rf"^ {method} +([\d.]+)%", output, re.MULTILINE)[1]) for method in ("unadjusted", "adjusted")
    ]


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
    run("demo", "news", "--broker", kafka, "--prefix", prefix, "--learner", "tix")
    run("replay", "news", "--out", tmp_path / "news.jsonl")
    expected = list(map(json.loads, run("predict", tmp_path / "news.jsonl", "--learner", "tix").stdout.splitlines()))
    assert in_order(wait_for(kafka, f"{prefix}.predictions", len(expected))) == in_order(expected)
    assert len({row["model"] for row in expected}) > 10
