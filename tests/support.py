"""Running the product as a user does."""

import os
import shutil
import socket
import subprocess
import sys
import time

import pytest

COMMAND = [sys.executable, "-m", "priorflow"]


def run(*arguments, check=True, timeout=300, **options):
    command = [*COMMAND, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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
