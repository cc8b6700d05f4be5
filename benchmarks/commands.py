"""Whole commands, start-up included, on small and large inputs."""

import csv
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.bench import PRIORFLOW, Bench, print_table, scored

SMALL, LARGE = 1_000, 1_000_000


def seconds(bench: Bench, command: Sequence[object], repeats: int | None = None) -> float:
    def once() -> float:
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats or bench.repeats))


def startup(bench: Bench) -> None:
    ours, numpy = (
        seconds(bench, command, 21) for command in ([PRIORFLOW, "--help"], [sys.executable, "-c", "import numpy"])
    )
    row = [f"{1000 * ours:.0f}", f"{1000 * numpy:.0f}", f"{ours / numpy:.2f}"]
    print_table("Start-up", ["`priorflow --help` (ms)", "`import numpy` (ms)", "Ratio"], [row])


def commands(bench: Bench) -> None:
    def timed(name: str, count: int, *arguments: object) -> list[str]:
        taken = seconds(bench, [PRIORFLOW, *arguments])
        return [name, f"{count:,}", f"{taken:.2f}", f"{count / taken:,.0f}"]

    def rows() -> Iterator[list[str]]:
        out, model = ["--out", bench.folder / "out"], bench.model(4)
        for count in (SMALL, LARGE):
            events, examples = bench.write(scored(count)), bench.write(scored(count, labelled=True))
            table = _as_csv(bench, count)
            yield timed("`predict`, JSON Lines", count, "predict", events, *model, *out)
            yield timed("`predict`, CSV", count, "predict", table, *model, *out)
            yield timed("`fit`, scores", count, "fit", examples, *out)
            yield timed("`evaluate file`", count, "evaluate", "file", table)
            yield timed("`replay synthetic --out`", count, "replay", "synthetic", "--events", count, *out)
            with bench.topic() as cluster:
                kafka = ["--broker", bench.broker, "--prefix", cluster.prefix]
                yield timed("`replay file`, to Kafka", count, "replay", "file", events, *kafka)
                yield timed(
                    "`tail`",
                    count,
                    "tail",
                    *kafka,
                    "--input-topic",
                    "unused",
                    "--output-topic",
                    cluster.events,
                    "--count",
                    count,
                )
        for corpus in [["news"], *([["reuters", bench.reuters]] if bench.reuters else [])]:
            stories = bench.folder / "stories.jsonl"
            subprocess.run([PRIORFLOW, "replay", *corpus, "--out", stories], check=True, capture_output=True)
            count = len(stories.read_bytes().splitlines())
            yield timed(f"`replay {corpus[0]} --out`", count, "replay", *corpus, *out)
            yield timed(f"`predict`, {corpus[0]}, retraining daily", count, "predict", stories, *out)
            yield timed(f"`fit`, {corpus[0]}", count, "fit", stories, *out)

    print_table("Commands, start-up included", ["Command", "Messages", "Seconds", "Messages/s"], rows())


def _as_csv(bench: Bench, count: int) -> Path:
    path = bench.folder / "table.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "c0", "c1", "c2", "c3", "label"])
        writer.writerows([row["id"], *row["scores"].values(), row["label"]] for row in scored(count, labelled=True))
    return path
