"""How a message is spelt, and what it comes with, must never change its answer."""

import json
import random
from datetime import UTC, datetime

import pytest

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.settings import Settings
from tests.made_up import CLASSES, answered, calibration, lines, predictions, scored

SPELLINGS = {
    "plain": lambda message: {},
    "ISO time": lambda message: {"time": datetime.fromtimestamp(message["time"], UTC).isoformat()},
    "milliseconds": lambda message: {"time": message["time"] * 1000},
    "other fields": lambda message: {"camera": {"place": [52.5, 13.4]}, "text": "[a] {b}"},
    "listed scores": lambda message: {"scores": list(message["scores"].values())},
    "listed, with other fields": lambda message: {"scores": list(message["scores"].values()), "camera": 7},
}


@pytest.fixture(scope="module")
def model():
    return calibration()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_common_spellings_give_the_same_predictions(model, spelling):
    plain = scored(1200, streams=5, labelled=0.1)
    spelt = [message | SPELLINGS[spelling](message) for message in plain]
    interrupted = [line for message in spelt for line in (message, b"odd")]
    assert predictions(spelt, model) == predictions(interrupted, model) == predictions(plain, model)


@pytest.mark.parametrize("seed", range(4))
def test_layouts_of_scores_mix_in_one_batch(model, seed):
    rng, plain = random.Random(seed), scored(3000, streams=4, labelled=0.05, seed=seed)
    mixed = list(plain)
    for row in rng.sample(range(len(plain)), 4):
        mixed[row] = plain[row] | {"scores": {f" {name}": score for name, score in plain[row]["scores"].items()}}
    assert predictions(mixed, model) == predictions(plain, model)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": json.loads("[" * 100 + "]" * 100)}, "limit"),
        ({"time": "noon"}, "time"),
        ({"time": 1e30}, "time"),
        ({"text": 5}, "schema"),
        ({"scores": [0.5, 0.2, 0.2, 0.1]}, "scores"),
        ({"scores": [0.5, 2, 0.2]}, "scores"),
    ],
)
def test_a_bad_message_is_refused_after_good_ones(model, change, reason):
    engine = Engine(Setup(Settings(), model))
    answered(engine, lines(scored(1)))
    outcome = answered(engine, lines([scored(1)[0] | change]))
    assert ([item.reason for item in outcome.rejected], outcome.predictions) == ([reason], [])


def test_a_list_follows_the_named_classes_and_not_the_models_order(model):
    backwards = [message | {"scores": list(message["scores"].values())[::-1]} for message in scored(50)]
    outcome = answered(Engine(Setup(Settings(), model, CLASSES[::-1])), lines(backwards))
    assert list(map(json.loads, outcome.predictions)) == predictions(scored(50), model)


def test_a_typed_training_prior_gives_a_list_no_order():
    engine = Engine(Setup(Settings(), Model.from_training_prior(dict.fromkeys(CLASSES, 1))))
    answered(engine, lines(scored(1)))
    assert [item.reason for item in answered(engine, lines([{"stream": "s0", "scores": [1, 0, 0]}])).rejected] == [
        "class"
    ]


def test_without_a_model_streams_keep_their_own_order_of_classes():
    messages = [
        message | {"scores": dict(reversed(message["scores"].items()))} if message["stream"] == "s1" else message
        for message in scored(3000, streams=2)
    ]
    engine = Engine(Setup(Settings()))
    batches = [answered(engine, lines(messages[start : start + 600])) for start in range(0, 3000, 600)]
    among = [row for batch in batches for row in map(json.loads, batch.predictions) if row["stream"] == "s1"]
    assert among == predictions([message for message in messages if message["stream"] == "s1"])
    assert tuple(among[-1]["prior"]) == CLASSES[::-1]
