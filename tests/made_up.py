"""Small seeded streams for the tests of the engine and the worker."""

import json
from typing import NamedTuple

import numpy as np

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model_fitting import fit_model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.evaluation.rows import Rows
from priorflow.pipeline.messages.json_codec import decode_events, encode_predictions
from priorflow.pipeline.messages.layouts import names_of
from priorflow.pipeline.messages.wire import WireMessage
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


def labelled_later(messages, delay, wrong_first=0.0, seed=0):
    """Every message as an event, with its label by id so many messages later. Some labels correct a wrong one."""
    rng, placed = np.random.default_rng(seed), []
    for place, message in enumerate(messages):
        placed.append((place, {name: value for name, value in message.items() if name != "label"}))
        if "label" in message:
            if rng.random() < wrong_first:
                placed.append((place + delay / 2, {"id": message["id"], "label": CLASSES[rng.integers(3)]}))
            placed.append((place + delay, {"id": message["id"], "label": message["label"]}))
    return [message for _, message in sorted(placed, key=lambda pair: pair[0])]


def fitted(messages, *options):
    return fit_model(decode_events(lines(messages))[0], *options)


def calibration(seed=1):
    return fitted(scored(1500, labelled=1, seed=seed, prior=None))


class Rejected(NamedTuple):
    row: int
    reason: str
    detail: str


class Outcome(NamedTuple):
    predictions: list[bytes]
    rows: list[int]
    rejected: list[Rejected]


def answered(engine, messages):
    """From JSON to JSON, as `predict` goes."""
    events, unread = decode_events(lines(messages))
    result = engine.process_and_train(events)
    rejected = [Rejected(row, why.reason, str(why)) for row, why in sorted((unread | result.refused).items())]
    return Outcome(encode_predictions(result), result.rows.tolist(), rejected)


def predictions(messages, model=None, **settings):
    return [json.loads(line) for line in answered(Engine(Setup(Settings(**settings), model)), messages).predictions]


def rows_of(messages, truth):
    return Rows(decode_events(lines(messages))[0], np.array(truth, object), None, {})


def decode(raw, fields=None):
    """One message as the engine sees it, with its scores named as it would without a model."""
    events, refused = decode_events([raw], fields)
    if refused:
        raise refused[0]
    names, given, time = (
        names_of(events.layouts[0], fields.classes if fields else ()),
        events.inputs[0],
        events.times.item(0),
    )
    return WireMessage(
        events.ids[0],
        events.streams[0],
        None if np.isnan(time) else time,
        events.labels[0],
        dict(zip(names, events.scores[0].tolist(), strict=True)) or None,
        *((None, given) if isinstance(given, str) else (given, None)),
    )
