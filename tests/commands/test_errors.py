"""Each mistake ends in one clear message and a non-zero exit. `run` itself refuses a traceback."""

import json
import socket
import subprocess
import sys

import pytest

from priorflow.pipeline.kafka.local_kafka import free_port
from tests.made_up import lines, scored
from tests.support import run


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("predict missing.jsonl", "missing.jsonl"),
        ("predict events.jsonl --model missing", "missing"),
        ("predict events.jsonl --model events.jsonl", "is not a priorflow model"),
        ("predict events.jsonl --tracker magic", "'magic' is not one of"),
        ("predict events.jsonl --objective f1", "--positive"),
        ("predict events.jsonl --training-prior a=1,b=1 --positive c", "'c' is not among"),
        ("predict events.jsonl --training-prior car", "such as ok=0.98"),
        ("predict events.jsonl --forgetting nan", "nan"),
        ("predict events.jsonl --out nowhere/out.jsonl", "nowhere does not exist"),
        ("worker --broker localhost", "HOST:PORT"),
        ("worker --prefix a/b", "cannot name a Kafka topic"),
        ("worker --input-topic a --output-topic a", "must differ"),
        ("worker --sasl-username service", "--sasl-password"),
        ("worker --no-such-option", "--no-such-option"),
    ],
)
def test_a_wrong_file_or_option_is_named(arguments, complaint, tmp_path):
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(lines(scored(3))))
    result = run(*arguments.split(), check=False, cwd=tmp_path)
    assert result.returncode != 0
    assert complaint in result.stderr.splitlines()[-1]


def test_a_broker_that_is_not_there_ends_every_command():
    address = f"127.0.0.1:{free_port()}"
    commands = [["worker", "--http-port", "0"], ["tail"], ["replay", "synthetic"], ["demo"]]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "priorflow", *command, "--broker", address], stderr=subprocess.PIPE, text=True
        )
        for command in commands
    ]
    for process in processes:
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == 1
        assert errors.splitlines()[-1].startswith(f"Error: no Kafka broker answered at {address}")
        assert "Traceback" not in errors


def test_the_broker_says_what_to_install_and_when_its_port_is_taken(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another with --port" in run("broker", "--port", taken.getsockname()[1], check=False).stderr
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Java is missing; install" in run("broker", "--port", free_port(), check=False).stderr


def test_predict_names_a_bad_line_carries_on_and_fails(tmp_path):
    good = lines(scored(3))
    (tmp_path / "events.jsonl").write_bytes(b"\n".join([good[0], b"", b"{oops \x1b[2J", *good[1:]]))
    result = run("predict", "events.jsonl", "--out", "out.jsonl", check=False, cwd=tmp_path)
    assert result.returncode == 1
    assert "line 3" in result.stderr
    assert "\x1b" not in result.stderr
    assert [json.loads(line)["id"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == ["e0", "e1", "e2"]


def test_a_run_that_gives_nothing_leaves_an_earlier_output_alone(tmp_path):
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(lines(scored(3))))
    (tmp_path / "out.jsonl").write_text("good")
    result = run(
        "predict", "events.jsonl", "--training-prior", "a=1,b=1", "--out", "out.jsonl", check=False, cwd=tmp_path
    )
    assert result.returncode == 1
    assert {path.name: path.stat().st_size for path in tmp_path.glob("*out*")} == {"out.jsonl": 4}


def test_help_loads_no_heavy_library():
    program = "import sys; from priorflow.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split()
    assert not {"numpy", "numba", "faust", "rich", "msgspec", "confluent_kafka"} & set(loaded)
