"""Stream reports to feed a monitor: made up, or from a real engine."""

import threading
import urllib.error
import urllib.request

import msgspec

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.messages.stream_report import StreamReport
from priorflow.pipeline.messages.summary import Interval, Summary
from priorflow.pipeline.settings import Settings
from priorflow.producers.choices import Traffic
from priorflow.producers.synthetic.gaussian import synthetic
from tests.made_up import answered, fitted

AWKWARD = ("<script>alert(1)</script>", 'a"b', "<b>x</b> &amp; %{y}", "back\\slash 日本")

HOUR = Summary(
    stream="gate",
    start=997_200.0,
    end=1_000_800.0,
    events=100,
    labels=40,
    model="m",
    shares={"car": Interval(0.7, 0.6, 0.8), "truck": Interval(0.3, 0.2, 0.4)},
    accuracy=Interval(0.9, 0.85, 0.95),
    unadjusted_accuracy=0.8,
    gain=Interval(0.1, 0.05, 0.15),
    precision={"car": 0.9, "truck": 0.8},
    recall={"car": 0.95, "truck": 0.7},
    retrain=False,
    why=None,
    notice=None,
)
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


def summary(**changes):
    return msgspec.structs.replace(HOUR, **changes)


def report(**changes):
    """Its summary is of the same stream."""
    own = summary(stream=changes.get("stream", "gate"))
    return msgspec.structs.replace(STEADY, **{"summary": own} | changes)


def traffic(**choices):
    """Return an engine that is fitted for a synthetic source, and the source's messages."""
    source = synthetic(Traffic(**choices))
    engine = Engine(Setup(Settings(), fitted(source.holdout().encoded)))
    return engine, [message for chunk in source.chunks() for message in chunk.encoded]


class Loop:
    """Serves a monitor as a worker's loop does, without Kafka."""

    def __init__(self, monitor):
        self.engine, self._monitor = None, monitor
        self._turn, self._stopped = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def feed(self, messages, engine=None):
        with self._turn:
            self.engine = engine or self.engine
            answered(self.engine, messages)
            self._monitor.observe(0, self.engine.reports())
            self._monitor.set_ready(True)

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(0.01):
            with self._turn:
                self._monitor.views.answer(self.engine)


def get(url):
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
