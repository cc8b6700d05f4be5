"""What a released version stored opens, whole, in this one."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from priorflow.pipeline.engine.model import MODEL_VERSION, Model
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.records import PLACE
from priorflow.pipeline.kafka.topics import Topics
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.stored import STATE_VERSION, StoredStreams
from tests.released.save import predicted, run_for
from tests.support import Worker
from tests.worker.kafka_tools import in_order, produce, wait_for

HERE = Path(__file__).parent


def test_the_current_formats_have_been_saved():
    assert len(list(HERE.glob(f"model-{MODEL_VERSION}-state-{STATE_VERSION}/*.topics"))) == 5


@pytest.mark.parametrize("path", sorted(HERE.glob("*/*.topics")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_models_and_state_open_and_go_on_as_they_did(path):
    topics, expected = msgspec.msgpack.decode(path.read_bytes()), json.loads(path.with_suffix(".json").read_text())
    model = path.with_suffix(".model")
    run = run_for(path.stem, Model.load(model) if model.exists() else None)
    for stream, parts, seen in StoredStreams(2, {}).recover(topics["priors-changelog"], topics["daily-changelog"]):
        assert (run.engine.restore(stream, parts), seen) == (None, {"topic/0": 41})
        if run.join:
            run.join.directory.include(stream)
    for report, saved in zip(msgspec.to_builtins(run.engine.reports()), expected["reports"], strict=True):
        assert report.pop("summary") == saved.pop("summary", None)
        assert {name: report[name] for name in saved} == {name: pytest.approx(saved[name], abs=1e-5) for name in saved}
    predictions = predicted(run, Bundle.unpack(topics["by-stream"]).records().values)
    assert not run.unmatched_labels()
    tolerance = 2e-3 if path.parent.name.endswith("state-1") else 1e-4  # that release made less use of labels
    for row, saved in zip(predictions, expected["predictions"], strict=True):
        assert (row["id"], row["label"]) == (saved["id"], saved["label"])
        assert row["probabilities"] == pytest.approx(saved["probabilities"], abs=tolerance)


def test_a_worker_takes_over_the_topics_of_the_first_release(kafka, prefix):
    path = HERE / "model-1-state-1" / "calibration.topics"
    topics, expected = msgspec.msgpack.decode(path.read_bytes()), json.loads(path.with_suffix(".json").read_text())
    Topics(Cluster(kafka, prefix, partitions=1)).ensure_all()
    for name in ("daily-changelog", "priors-changelog"):
        keys = iter(topics[name])
        produce(kafka, f"{prefix}.{name}", topics[name].values(), key=lambda _, keys=keys: next(keys))
    # Its state has counted the offsets up to 41, so the same messages are sent as repeats and then as new ones.
    old = msgspec.msgpack.decode(topics["by-stream"])
    places = np.frombuffer(old["places"], PLACE).copy()
    places["offset"] += 42
    produce(kafka, f"{prefix}.by-stream", map(msgspec.msgpack.encode, [old, old | {"places": places.tobytes()}]))
    with Worker(kafka, prefix, "--model", path.with_suffix(".model"), "--labels-per-day", 20) as worker:
        worker.wait_until_handled(len(places))
        assert worker.stop() == 0
    rows = wait_for(kafka, f"{prefix}.predictions", 1)
    assert [(row["id"], row["label"]) for row in in_order(rows)] == [
        (row["id"], row["label"]) for row in in_order(expected["predictions"])
    ]
