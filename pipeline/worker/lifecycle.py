"""Running a worker until it is told to stop, or must."""

import asyncio
import logging
import os
import signal
import sys
import threading
import time

from confluent_kafka import KafkaException

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.shared_setup import Setup
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.labels.join import LabelJoin
from priorflow.pipeline.memory import tune_for_batches
from priorflow.pipeline.messages.checking import events_from_objects
from priorflow.pipeline.messages.wire import WireMessage
from priorflow.pipeline.settings import Settings
from priorflow.pipeline.worker.app import Job, PriorflowApp

log = logging.getLogger("priorflow")

_WATCH_SECONDS = 3
_STUCK_SECONDS, _TRAINING_SECONDS = 60, 900
_STOP_SECONDS = 9.5  # within the ten that `docker stop` allows


def run(job: Job) -> None:
    """Return after SIGTERM or SIGINT, once the work under way is saved. Raise if the worker cannot go on."""
    _compile_tracker(job.setup.settings)
    tune_for_batches()
    sys.setswitchinterval(0.001)  # the loop must not wait long for a thread that trains
    # Faust's services log under their modules' names, and would repeat the failure that is raised below.
    for name in ("faust", "mode", "priorflow.pipeline"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        asyncio.run(_Worker(job).serve())
    except KafkaException as error:
        cause = error.args[0].str()
        raise PriorflowError(f"Kafka failed ({cause}); nothing is lost, so start the worker again") from error


class _Worker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._stopping = False
        self._polled_at = time.monotonic()

    async def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)  # not through the loop, which a full queue of records can hold up
        app = PriorflowApp(self._job)
        watch = asyncio.create_task(self._watch(app))
        await app.start()
        try:
            while not (self._stopping or app.crashed or watch.done()):
                await app.consumer.poll()
                if app.ready and not app.crashed:
                    await app.between_batches()
                self._polled_at = time.monotonic()
            if watch.done():
                watch.result()
            if app.crash_reason:
                raise app.crash_reason
        except BaseException:
            app.ready = False  # the state may be half way through a batch, so it must not be saved
            _exit_after(_STOP_SECONDS, status=1)
            raise
        finally:
            watch.cancel()
            await app.consumer.leave()
            await app.stop()
        if app.crash_reason:
            raise app.crash_reason

    def _stop(self, *signal: object) -> None:
        log.info("stopping")
        self._stopping = True
        _exit_after(_STOP_SECONDS, status=0)

    async def _watch(self, app: PriorflowApp) -> None:
        """Beat while Kafka answers and the work goes on. Raise if a topic has changed under us."""
        while True:
            try:
                await asyncio.to_thread(self._job.topics.check_unchanged)
            except KafkaException as error:
                log.warning("waiting for Kafka: %s", error.args[0].str())
            else:
                patience = _STUCK_SECONDS if app.ready else _TRAINING_SECONDS  # a recovery may take as long
                if time.monotonic() - self._polled_at < patience and app.trainer.seconds_at_work < _TRAINING_SECONDS:
                    self._job.monitor.beat()
            await asyncio.sleep(_WATCH_SECONDS)


def _exit_after(seconds: float, status: int) -> None:
    """A thread that trains, or waits for a broker that is down, cannot be ended from outside."""
    timer = threading.Timer(seconds, os._exit, [status])
    timer.daemon = True
    timer.start()


def _compile_tracker(settings: Settings) -> None:
    """Answer a made-up event apart, so that no real one waits for code to be compiled or read from its cache."""
    trial = Settings(settings.tracker.replace("confusion", "bem"), label_wait=settings.label_wait)
    engine = Engine(Setup(trial, Model.from_training_prior({"0": 1, "1": 1})))
    events, _ = events_from_objects([WireMessage(1, time=1, scores=0.5), WireMessage(1, time=1, scores=0.5, label="1")])
    if rules := engine.setup.join_rules:
        events = LabelJoin(rules, engine.waiting).join(events, str).events
    engine.process(events)
    engine.reports()
