"""Saves model files and changelog state as this version writes them: `python -m tests.released.save FOLDER`.

Run it for each new format version. The folders of earlier versions never change: later versions must open them all.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from priorflow.pipeline.arrays import objects
from priorflow.pipeline.engine.local_run import LocalRun
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.kafka.records import PLACE, Records
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.messages.json_codec import decode_events, encode_predictions
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.worker.bundles import decode_records, pack_bundles
from priorflow.pipeline.worker.stored import Changes, StoredStreams
from tests.made_up import calibration, fitted, labelled_later, lines, scored, stories

SETTINGS = Settings(labels_per_day=20)


def run_for(name, model):
    return LocalRun(Setup(replace(SETTINGS, label_wait=86_400) if name == "joined" else SETTINGS, model))


def predicted(run, messages):
    predictions, refused = run.process(decode_events(lines(messages))[0], lambda row: ("", row))
    assert not refused
    return list(map(json.loads, encode_predictions(predictions)))


def as_features(messages):
    return [{**message, "stream": "table", "scores": None, "features": message["scores"]} for message in messages]


def save(folder):
    text, table, scores = stories(3), as_features(scored(200, labelled=0.5)), scored(700, labelled=0.05)
    set_ups = {
        "calibration": (calibration(), [scores, text, table]),
        "text": (fitted(text), [text]),
        "naive-bayes": (fitted(table, "naive-bayes"), [table]),
        "joined": (calibration(), [[*labelled_later(scores, delay=600)[:-3], *scored(3, first=700)]]),
        "no-model": (None, [scores, [message | {"stream": "warming-up"} for message in scores[:40]]]),
    }
    folder.mkdir()
    for name, (model, streams) in set_ups.items():
        if model:
            model.save(folder / f"{name}.model")
        run, changes, stored = run_for(name, model), Changes(), StoredStreams(1, {})
        predicted(run, [message for stream in streams for message in stream[:-10]])
        for stream in run.engine.streams:
            stored.save(changes, stream, run.engine.save(stream), {"topic/0": 41})
        following = lines(message for stream in streams for message in stream[-10:])
        places = np.array([(0, offset, 0) for offset in range(len(following))], PLACE)
        records = Records("events", places, objects([b"k"] * len(following)), objects(following))
        ((_, bundle),) = pack_bundles(records, decode_records(records, Fields())[0], "topic", 1_000_000)
        topics = {"priors-changelog": changes.heads, "daily-changelog": changes.parts, "by-stream": bundle}
        (folder / f"{name}.topics").write_bytes(msgspec.msgpack.encode(topics))
        expected = {"reports": msgspec.to_builtins(run.engine.reports())}
        expected["predictions"] = predicted(run, following)
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    save(Path(sys.argv[1]))
