"""`PriorTracker.prior` is the mix that is there, as on every other surface."""

import numpy as np
import pytest

from priorflow import PriorTracker
from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.settings import Settings
from tests.made_up import CLASSES, answered, scored


def test_the_prior_and_its_interval_are_those_that_a_worker_reports():
    messages, even = scored(1500, labelled=0.1), dict.fromkeys(CLASSES, 1)
    engine, tracker = Engine(Setup(Settings(), Model.from_training_prior(even))), PriorTracker(even)
    answered(engine, messages)
    for message in messages:
        scores = list(message["scores"].values())
        if "label" in message:
            tracker.learn(scores, message["label"], message["time"])
        else:
            tracker.adjust(scores, message["time"])
    (report,) = engine.reports()
    expected = np.array([list(part.values()) for part in (report.prior, report.low, report.high)])
    assert np.array([tracker.prior, *tracker.interval]) == pytest.approx(expected, abs=1e-4)
