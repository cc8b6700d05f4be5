"""Stream reports to feed a monitor: made up, or from a real engine."""

import urllib.error
import urllib.request

import msgspec

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.settings import Settings
from priorflow.producers.choices import Traffic
from priorflow.producers.synthetic.gaussian import synthetic
from tests.made_up import answered, fitted

AWKWARD = ("<script>alert(1)</script>", 'a"b', "<b>x</b> &amp; %{y}", "back\\slash 日本")

STEADY = StreamReport(
    stream="gate",
    time=1_000_000.0,
    events=100,
    model="m",
    prior={"car": 0.75, "truck": 0.25},
    low={"car": 0.7, "truck": 0.2},
    high={"car": 0.8, "truck": 0.3},
    training_prior={"car": 0.625, "truck": 0.375},
    trust=0.9,
    notice=None,
    change_points=2,
    last_change_point=None,
    changed=10,
    labels=0,
    adjusted_correct=0,
    unadjusted_correct=0,
    labels_today=7,
    daily_f1=None,
    trainings=0,
    trained_at=None,
)


def report(**changes):
    return msgspec.structs.replace(STEADY, **changes)


def feed(monitor, step=100, **traffic):
    source = synthetic(Traffic(**traffic))
    engine = Engine(Setup(Settings(), fitted(source.holdout().encoded)))
    messages = [message for chunk in source.chunks() for message in chunk.encoded]
    for start in range(0, len(messages), step):
        answered(engine, messages[start : start + step])
        monitor.observe(0, engine.reports())


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
