import os
import subprocess
import sys

import pytest

CALLER = """
from callee import value
from priorflow.pipeline.compiled import kernel

@kernel
def call():
    return value()

print(call(), sum(call.stats.cache_hits.values()))
"""
CALLEE = "from priorflow.pipeline.compiled import step\n\n@step\ndef value():\n    return {}\n"


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "install"
    folder.mkdir()
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))

    def run(cache_home=tmp_path / "cache"):
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        environment |= {"XDG_CACHE_HOME": str(cache_home), "HOME": str(cache_home)}
        return subprocess.check_output([sys.executable, folder / "caller.py"], env=environment, text=True).split()

    return run


def test_the_cache_is_used_until_a_callee_changes(run, tmp_path):
    assert [run(), run()] == [["1", "0"], ["1", "1"]]
    (tmp_path / "install" / "callee.py").write_text(CALLEE.format(22))
    assert run() == ["22", "0"]


def test_an_install_that_cannot_be_written_caches_in_the_user_s_folder_or_else_runs_without(run, tmp_path):
    blocked = tmp_path / "install" / "__pycache__"
    blocked.touch()  # unlike permissions, a file in the folder's place also stops root
    assert [run(), run()] == [["1", "0"], ["1", "1"]]
    assert run(cache_home=blocked) == ["1", "0"]
