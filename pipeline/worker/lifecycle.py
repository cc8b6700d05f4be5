"""Running a worker until it is told to stop, or must."""

import asyncio
import contextlib
import logging
import signal
import sys

import uvloop
from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException

from priorflow.pipeline.engine.engine import Engine
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.memory import load_numba_without_blas, tune_for_batches
from priorflow.pipeline.worker.app import PriorflowApp
from priorflow.pipeline.worker.context import Job
from priorflow.pipeline.worker.framing import KeyedLines

log = logging.getLogger("priorflow")

_WATCH_SECONDS = 3
_LEAVE_SECONDS = 2


def run(job: Job) -> None:
    """Return after SIGTERM or SIGINT, once the work under way is saved. Raise if the worker cannot go on."""
    load_numba_without_blas()
    (answer,) = Engine(job.settings, job.model).rehearse().answers
    KeyedLines(answer.lines, answer.streams, answer.owners).add_to([], 0, 1)  # compiled too
    tune_for_batches()
    sys.setswitchinterval(0.001)  # the loop must not wait long for a thread that trains
    try:
        uvloop.run(_serve(job))
    except Exception as failure:
        cause: BaseException = failure
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, KafkaError):
            raise PriorflowError(f"Kafka failed ({cause!r}); nothing is lost, so start the worker again") from cause
        raise cause from None


async def _serve(job: Job) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    app, answering = PriorflowApp(job), asyncio.Event()
    tasks = [asyncio.create_task(app.start()), asyncio.create_task(_watch_topics(job, answering))]
    try:
        while not stop.is_set():
            app.check()
            for task in tasks:
                if task.done():
                    task.result()
            if answering.is_set() and not (app.session and app.session.stuck):
                job.monitor.beat()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5)
        log.info("stopping")
        await app.drain()
        app.check()
    finally:
        # Leaving the group spares the others the session timeout.
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=_LEAVE_SECONDS)


async def _watch_topics(job: Job, answering: asyncio.Event) -> None:
    while True:
        try:
            await asyncio.to_thread(job.topics.check_unchanged)
            answering.set()
        except KafkaException as error:
            log.warning("waiting for Kafka: %s", error.args[0].str())
            answering.clear()
        await asyncio.sleep(_WATCH_SECONDS)
