"""Saves model files and changelog state as this version writes them: `python -m tests.released.save FOLDER`.

Run it for each new format version. The folders of earlier versions never change: later versions must open them all.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
from faust.types import TP

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model_fitting import fit_model
from priorflow.pipeline.messages.wire import decode
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.worker.bundles import Bundle
from priorflow.pipeline.worker.stored import Changes, StoredStreams
from tests.made_up import calibration, lines, scored, stories

SETTINGS = Settings(labels_per_day=20)


def as_features(messages):
    return [{**message, "stream": "table", "scores": None, "features": message["scores"]} for message in messages]


def save(folder):
    text, table, scores = stories(3), as_features(scored(200, labelled=0.5)), scored(700, labelled=0.05)
    set_ups = {
        "calibration": (calibration(), [scores, text, table]),
        "text": (fit_model(map(decode, lines(text))), [text]),
        "naive-bayes": (fit_model(map(decode, lines(table)), "naive-bayes"), [table]),
        "no-model": (None, [scores, [message | {"stream": "warming-up"} for message in scores[:40]]]),
    }
    folder.mkdir()
    for name, (model, streams) in set_ups.items():
        if model:
            model.save(folder / f"{name}.model")
        engine, changes, stored = Engine(SETTINGS, model), Changes(), StoredStreams(1)
        engine.process(lines(message for stream in streams for message in stream[:-10]))
        for stream in engine.streams:
            stored.save(changes, stream, engine.save(stream), {"topic/0": 41})
        following = lines(message for stream in streams for message in stream[-10:])
        records = [SimpleNamespace(offset=n, timestamp=0, key=b"k", value=value) for n, value in enumerate(following)]
        (bundle,) = Bundle.of(TP("events", 0), "topic", records).packed()
        topics = {"priors-changelog": changes.heads, "daily-changelog": changes.parts, "by-stream": bundle}
        (folder / f"{name}.topics").write_bytes(msgspec.msgpack.encode(topics))
        expected = {"reports": msgspec.to_builtins(engine.reports())}
        expected["predictions"] = list(map(json.loads, engine.process(following).predictions))
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    save(Path(sys.argv[1]))
