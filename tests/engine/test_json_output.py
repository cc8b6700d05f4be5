import json

import msgspec
import numpy as np
import pytest

from priorflow.pipeline.messages.checking import events_from_objects
from priorflow.pipeline.messages.coded import Coded
from priorflow.pipeline.messages.json_codec import encode_predictions
from priorflow.pipeline.messages.predictions import Answers, Predictions
from priorflow.pipeline.messages.wire import Prediction, WireMessage


@pytest.mark.parametrize("classes", [('a"\n\\', "é\x00", "long" * 60), ("a", "é", "c d")])
def test_predictions_read_back_as_what_was_written(classes):
    rng = np.random.default_rng(0)
    powers = 10.0 ** -np.arange(98)
    edges = np.concatenate(
        [[0, 1e-300], powers, powers[:-1] * (1 - 1e-12), powers[:-1] * (1 - 6e-12), powers[:-1] * (1 - 1e-16)]
    )
    about_to_round_up = np.outer(powers * (1 - 5e-12), 1 + np.arange(-6, 7) * 2.0**-53).ravel()
    shares = np.concatenate([edges, about_to_round_up, rng.random(3000), 10 ** rng.uniform(-97, 0, 3000)])
    shares = np.resize(shares, (len(shares) // 3 + 1, 3))
    ids = ["line\nbreak", 7, None, 1.5, "\u2028"]
    events = [WireMessage(ids[n % 5], f"s\n{n}", [None, n + 0.25][n % 2], text="") for n in range(len(shares))]
    chosen, unadjusted = rng.integers(3, size=(2, len(events)))
    columns, models = events_from_objects(events)[0], Coded.of([f"m\n{n}" for n in range(len(events))])
    answers = Answers(columns, models, classes, shares, shares[::-1], chosen, unadjusted)
    for n, (line, event) in enumerate(zip(encode_predictions(Predictions([answers])), events, strict=True)):
        probabilities, prior = (
            pytest.approx(dict(zip(classes, row, strict=True)), rel=1e-10, abs=1e-200)
            for row in (shares[n], shares[-1 - n])
        )
        expected = Prediction(
            event.id,
            event.stream,
            event.time,
            classes[chosen[n]],
            probabilities,
            prior,
            classes[unadjusted[n]],
            f"m\n{n}",
        )
        assert json.loads(line) | {"reason": None} == msgspec.structs.asdict(expected)
