"""Running the product as a user does."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import weakref

import pytest

from priorflow.pipeline.kafka.local_kafka import free_port

COMMAND = [sys.executable, "-m", "priorflow"]


def run(*arguments, check=True, timeout=300, **options):
    command = [*COMMAND, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or result.returncode == 0, result.stderr
    assert not re.search(r"Traceback|\wWarning: ", result.stderr), result.stderr
    return result


def wait_until(condition, timeout=90, what=None):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s waiting for {what or condition}"
        time.sleep(0.1)
    return value


def needs(program):
    """Return the program's path. Skip where it is missing, but fail in CI, where every test must run."""
    path = shutil.which(program)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


class Worker:
    """`priorflow worker` in the background. As a context manager it waits until ready, and ends with the block."""

    def __init__(self, broker, prefix, *options, env=None):
        self.port = free_port()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._log.close)
        arguments = ["worker", "--broker", broker, "--prefix", prefix, "--http-port", self.port, *options]
        self.process = subprocess.Popen(
            [*COMMAND, *map(str, arguments)], stdout=self._log, stderr=self._log, env=os.environ | (env or {})
        )

    @property
    def log(self):
        return os.pread(self._log.fileno(), 10_000_000, 0).decode()

    def get(self, path):
        """Return the status and the body; the status is None if nothing answers."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name):
        """The sum over the series whose line starts so."""
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def wait_until_ready(self):
        wait_until(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200, 180, "the worker")
        assert self.process.poll() is None, self.log
        return self

    def wait_until_handled(self, messages):
        wait_until(lambda: self.metric(("priorflow_events_total", "priorflow_examples_total")) >= messages)

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        try:
            return self.wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *failure):
        print(self.log)  # shown if the test fails
        self.kill()
