"""Small seeded streams for the tests of the engine and the worker."""

import json

import numpy as np

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model_fitting import fit_model
from priorflow.pipeline.messages.wire import decode
from priorflow.pipeline.settings import Settings

CLASSES = ("car", "truck", "bus")
MIDNIGHT = 1_767_225_600


def lines(messages):
    return [message if isinstance(message, bytes) else json.dumps(message).encode() for message in messages]


def scored(count, streams=1, labelled=0.0, seed=0, prior=(0.1, 0.8, 0.1), first=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, count, p=prior)
    scores = np.exp(1.5 * rng.standard_normal((count, 3)) + 2.25 * np.eye(3)[labels])
    rows = (scores / scores.sum(axis=1, keepdims=True)).round(6).tolist()
    where, has_label = rng.integers(streams, size=count), rng.random(count) < labelled
    return [
        {"id": f"e{first + n}", "stream": f"s{where[n]}", "time": MIDNIGHT + 10 * (first + n)}
        | {"scores": dict(zip(CLASSES, rows[n], strict=True))}
        | ({"label": CLASSES[labels[n]]} if has_label[n] else {})
        for n in range(count)
    ]


def stories(days, per_day=40, labels_per_day=20, stream="wire", seed=0):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(400)]
    messages = []
    for number in range(days * per_day):
        day, place = divmod(number, per_day)
        topic = int(rng.integers(3))
        picks = [*rng.integers(100 * topic, 100 * topic + 30, 4), *rng.integers(400, size=12)]
        message = {"id": f"{stream}{number}", "stream": stream, "time": MIDNIGHT + day * 86_400 + place}
        message["text"] = " ".join(words[pick] for pick in picks)
        messages.append(message | {"label": CLASSES[topic]} if place < labels_per_day else message)
    return messages


def calibration(seed=1):
    return fit_model(map(decode, lines(scored(1500, labelled=1, seed=seed, prior=None))))


def predictions(messages, model=None, **settings):
    return [json.loads(line) for line in Engine(Settings(**settings), model).process(lines(messages)).predictions]
