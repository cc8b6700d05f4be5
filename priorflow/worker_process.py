"""A worker in a process of its own, as the demo runs one."""

import contextlib
import dataclasses
import http.client
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.settings import Settings


class Handled(NamedTuple):
    """The worker's counters, by their metrics' names. Work that is repeated after a rebalance counts again."""

    events: int
    examples: int
    dead_letters: int


class WorkerProcess:
    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
        self.address = f"http://127.0.0.1:{port}/"
        self._process, self._port, self._log = process, port, log

    def handled(self) -> Handled:
        lines = (self._get("/metrics") or "").splitlines()

        def total(metric: str) -> int:
            return int(sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(metric)))

        return Handled(*(total(f"priorflow_{name}_total") for name in Handled._fields))

    def wait_until_ready(self) -> None:
        while self._get("/readyz") is None:
            time.sleep(0.1)

    def wait(self) -> None:
        self._process.wait()
        self._check()

    def _check(self) -> None:
        if self._process.poll() is not None:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise PriorflowError(f"the worker has stopped: {last_words.removeprefix('Error: ')}")

    def _get(self, path: str) -> str | None:
        self._check()
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read().decode() if response.status == http.client.OK else None
        return None


@contextlib.contextmanager
def worker_process(
    cluster: Cluster, settings: Settings, model: Model | None, trust: Sequence[str], port: int
) -> Iterator[WorkerProcess]:
    with tempfile.TemporaryDirectory(prefix="priorflow-") as name:
        folder = Path(name)
        options = (
            dataclasses.asdict(cluster) | dataclasses.asdict(settings) | {"http_port": port, "trust": " ".join(trust)}
        )
        options |= {name: f"{options[name]}s" for name in ("summary_period", "label_wait") if options[name]}
        options |= {"label_topics": None}
        if model:
            model.save(folder / "model")
            options["model"] = folder / "model"
        # Options go by the environment, where a password is not on show.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PRIORFLOW_")}
        environment |= {f"PRIORFLOW_{key.upper()}": str(value) for key, value in options.items() if value is not None}
        command = [sys.executable, "-P", "-m", "priorflow", "worker"]
        with (
            (folder / "log").open("wb") as log,
            subprocess.Popen(command, env=environment, stdout=log, stderr=log) as process,
        ):
            try:
                yield WorkerProcess(process, port, folder / "log")
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(15)
                process.kill()
