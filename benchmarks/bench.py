"""What the sections share: a broker, data, and the processes under test."""

import contextlib
import itertools
import json
import secrets
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from priorflow.pipeline.kafka.clients import connect
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.sender import events_sender
from priorflow.pipeline.kafka.topics import Topics

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = str(Path(__file__).parent.parent / ".venv-peers" / "bin" / "python")
PRIORFLOW = str(Path(sys.executable).with_name("priorflow"))
PEER_COMMANDS = {
    "Quix Streams": [PEER_PYTHON, str(PEERS / "quix_oem.py")],
    "bare loop": [PEER_PYTHON, str(PEERS / "bare_loop.py")],
    "usual Faust agent": [PEER_PYTHON, str(PEERS / "usual_faust.py")],
}


def scored(count: int, classes: int = 4, streams: int = 1, labelled: bool = False) -> Iterator[dict[str, Any]]:
    """Gaussian classes, scored exactly under a uniform prior. Unless labelled, the mix jumps every 5,000 events."""
    rng, names = np.random.default_rng([count, classes, streams]), [f"c{number}" for number in range(classes)]
    for start in range(0, count, 5_000):
        labels = rng.choice(classes, min(5_000, count - start), p=None if labelled else rng.dirichlet([1] * classes))
        scores = np.exp(1.5 * rng.standard_normal((len(labels), classes)) + 2.25 * np.eye(classes)[labels])
        rows = (scores / scores.sum(axis=1, keepdims=True)).round(6).tolist()
        for number, label, row in zip(itertools.count(start), labels, rows):
            event = {"id": f"e{number}", "stream": f"s{number % streams}", "time": 1_767_225_600 + number / 10}
            yield event | {"scores": dict(zip(names, row, strict=True))} | ({"label": names[label]} if labelled else {})


def wordy(events: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """As many services write them: an ISO time, scores of full precision, and a field of their own."""
    for event in events:
        scores = {name: score * (1 - 1e-9 / 3) for name, score in event["scores"].items()}
        yield event | {"time": datetime.fromtimestamp(event["time"], UTC).isoformat(), "scores": scores, "site": "n-7"}


@dataclass
class Bench:
    broker: str
    folder: Path
    repeats: int
    reuters: Path | None

    def write(self, messages: Iterable[dict[str, Any]]) -> Path:
        path = self.folder / f"{secrets.token_hex(4)}.jsonl"
        with path.open("w") as file:
            file.writelines(json.dumps(message) + "\n" for message in messages)
        return path

    def model(self, classes: int) -> list[str]:
        path = self.folder / f"model-{classes}"
        if not path.exists():
            holdout = self.write(scored(10_000, classes, labelled=True))
            subprocess.run([PRIORFLOW, "fit", holdout, "--out", path], check=True, capture_output=True)
        return ["--model", str(path)]

    @contextlib.contextmanager
    def topic(self, messages: Iterable[dict[str, Any]] = ()) -> Iterator[Cluster]:
        """A new input topic that holds these messages, keyed by stream."""
        with self._new_prefix() as cluster:
            self.send(cluster, messages)
            yield cluster

    def send(self, cluster: Cluster, messages: Iterable[dict[str, Any]]) -> None:
        remaining = iter(messages)
        with events_sender(cluster) as send:
            while some := list(itertools.islice(remaining, 5_000)):
                send([json.dumps(message).encode() for message in some], [message["stream"] for message in some])

    @contextlib.contextmanager
    def running(
        self, system: str, source: Cluster, options: Sequence[str] = (), copies: int = 1
    ) -> Iterator[tuple[Cluster, list[psutil.Popen]]]:
        """Start priorflow or a peer on an input topic, with a new group and a new output topic."""
        with self._new_prefix(source.events) as cluster:
            Topics(cluster).ensure(cluster.predictions)
            if system == "priorflow":
                command = [PRIORFLOW, "worker", "--broker", self.broker, "--prefix", cluster.prefix, *options]
                command += ["--input-topic", source.events, "--http-port", "0"]
            else:
                command = [*PEER_COMMANDS[system], self.broker, source.events, cluster.predictions]
            with (self.folder / "log").open("ab") as log:
                processes = [psutil.Popen(command, cwd=self.folder, stdout=log, stderr=log) for _ in range(copies)]
            try:
                yield cluster, processes
            finally:
                for process in processes:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
                    process.wait()

    def medians[Figures: tuple[float, ...]](self, measure: Callable[[], Figures]) -> Figures:
        return self.in_turn([measure])[0]

    def in_turn[Figures: tuple[float, ...]](self, measures: Sequence[Callable[[], Figures]]) -> list[Figures]:
        """The medians of each. They take turns, so that a slow spell of the machine falls on them all."""
        rounds = [[measure() for measure in measures] for _ in range(self.repeats)]
        return [type(runs[0])(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]

    @contextlib.contextmanager
    def _new_prefix(self, input_topic: str | None = None) -> Iterator[Cluster]:
        cluster = Cluster(self.broker, f"bench-{secrets.token_hex(4)}", input_topic)
        try:
            yield cluster
        finally:
            admin, metadata = connect(cluster)
            for answer in admin.delete_topics([name for name in metadata.topics if cluster.prefix in name]).values():
                answer.result()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
