"""Events a second through Kafka, with CPU and memory: against peers, as things grow, and on text."""

import contextlib
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import psutil
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from benchmarks.bench import PEER_PYTHON, PEERS, PRIORFLOW, Bench, print_table, scored, wordy
from priorflow.pipeline.kafka.clients import connect
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.reader import follow

EVENTS = 1_000_000
_TIMED = {"priorflow": EVENTS, "Quix Streams": 300_000, "bare loop": EVENTS, "usual Faust agent": 15_000}
_PATIENCE_SECONDS = 600
_CHECKPOINT_SECONDS = 4  # by when an idle worker has saved its state, which takes memory too


class Cost(NamedTuple):
    rate: float
    cpu_microseconds: float
    megabytes: float

    @property
    def cells(self) -> list[str]:
        return [f"{self.rate:,.0f}", f"{self.cpu_microseconds:.1f}", f"{self.megabytes:.0f}"]


COST_HEADER = ["Events/s", "CPU per event (µs)", "Peak memory (MB)"]


class _Identified(msgspec.Struct):
    id: str | int


def measure(cluster: Cluster, processes: Sequence[psutil.Process], events: int) -> Cost:
    """Time the run from its first output to its last, which leaves start-up out. Then check the outputs."""
    peak, first = 0, None
    deadline = time.monotonic() + _PATIENCE_SECONDS
    outputs = _output_counter(cluster)
    while True:
        now = (outputs(), time.perf_counter(), sum(sum(process.cpu_times()[:2]) for process in processes))
        peak = max(peak, *(process.memory_info().rss for process in processes))
        first = first or (now if now[0] else None)
        if first and now[0] >= events:
            break
        if time.monotonic() > deadline or any(process.status() == psutil.STATUS_ZOMBIE for process in processes):
            raise SystemExit(f"only {now[0]:,} of {events:,} outputs came")
        time.sleep(0.02)
    ids, read_so_far = set(), 0
    with follow(cluster, cluster.predictions, from_start=True) as read:
        while read_so_far < now[0]:
            records = read(1)
            read_so_far += len(records)
            ids.update(msgspec.json.decode(record.value(), type=_Identified).id for record in records)
    if len(ids) < events:
        raise SystemExit(f"{len(ids):,} of {events:,} events have an output")
    time.sleep(max(now[1] + _CHECKPOINT_SECONDS - time.perf_counter(), 0))
    peak = max(peak, *(process.memory_info().rss for process in processes))
    count, seconds, cpu = (end - start for start, end in zip(first, now, strict=True))
    return Cost(count / seconds, cpu / count * 1e6, peak / 1e6)


def cost_of(bench: Bench, system: str, source: Cluster, events: int, classes: int = 4, copies: int = 1) -> Cost:
    with bench.running(system, source, bench.model(classes), copies) as (cluster, processes):
        return measure(cluster, processes, events)


def warm_broker(bench: Bench) -> None:
    """A new JVM spends its first gigabytes compiling, which would count against whichever system ran first."""
    with bench.topic(scored(EVENTS)) as source:
        for system in 2 * ("priorflow", "bare loop"):
            cost_of(bench, system, source, EVENTS)


def peers(bench: Bench) -> None:
    def rows() -> Iterator[list[str]]:
        for name, messages in {
            "1 stream": scored(EVENTS),
            "1,000 streams": scored(EVENTS, streams=1_000),
            "1,000 streams, wordy": wordy(scored(EVENTS, streams=1_000)),
        }.items():
            with bench.topic(messages) as source:
                costs = bench.in_turn([partial(cost_of, bench, system, source, n) for system, n in _TIMED.items()])
            for system, cost in zip(_TIMED, costs, strict=True):
                yield [name, system, *cost.cells, "" if cost is costs[0] else f"{costs[0].rate / cost.rate:.2f}"]

    header = ["Messages", "System", *COST_HEADER, "Our rate / theirs"]
    print_table("Scored events, 4 classes, one worker", header, rows())


def growth(bench: Bench) -> None:
    def rows() -> Iterator[list[str]]:
        sizes = [(300_000, 4, 1), (3_000_000, 4, 1), (300_000, 10, 1), (100_000, 100, 1)]
        for events, classes, streams in [*sizes, (EVENTS, 4, 100), (EVENTS, 4, 10_000)]:
            with bench.topic(scored(events, classes, streams)) as source:
                cost = bench.medians(partial(cost_of, bench, "priorflow", source, events, classes))
                yield [f"{events:,}", str(classes), f"{streams:,}", *cost.cells]

    print_table("As things grow", ["Events", "Classes", "Streams", *COST_HEADER], rows())


def workers(bench: Bench) -> None:
    with bench.topic(scored(3 * EVENTS, streams=1_000)) as source:
        costs = bench.in_turn([partial(cost_of, bench, "priorflow", source, 3 * EVENTS, copies=n) for n in (1, 2)])
    rows = ([str(copies), *cost.cells] for copies, cost in enumerate(costs, 1))
    print_table("More workers, 1,000 streams", ["Workers", *COST_HEADER], rows)


def text(bench: Bench) -> None:
    """Train on the labelled stories, then send the rest again and again within one day, so that nothing retrains."""
    path = bench.folder / "stories.jsonl"
    corpus = ["reuters", str(bench.reuters)] if bench.reuters else ["news"]
    subprocess.run([PRIORFLOW, "replay", *corpus, "--out", path], check=True, capture_output=True)
    stories = [json.loads(line) | {"stream": "wire", "time": 1_767_225_600} for line in path.read_bytes().splitlines()]
    examples, events = ([story for story in stories if ("label" in story) == wanted] for wanted in (True, False))
    count = 100_000

    def once() -> Cost:
        repeated = (events[number % len(events)] | {"id": str(number)} for number in range(count))
        with bench.topic([*examples, *repeated]) as source, bench.running("priorflow", source) as (cluster, processes):
            return measure(cluster, processes, count)

    ours = bench.medians(once)
    rows = [["priorflow, through Kafka", f"{ours.rate:,.0f}", ""]]
    for library in ("scikit-learn", "river"):
        command = [PEER_PYTHON, PEERS / "text_in_memory.py", library, path]
        rate = statistics.median(float(subprocess.check_output(command)) for _ in range(bench.repeats))
        rows.append([f"{library}, in memory", f"{rate:,.0f}", f"{ours.rate / rate:.2f}"])
    print_table(f"Text ({corpus[0]}), between retrainings", ["System", "Stories/s", "Our rate / theirs"], rows)


def _output_counter(cluster: Cluster) -> Callable[[], int]:
    admin, _ = connect(cluster)
    ends = {TopicPartition(cluster.predictions, number): OffsetSpec.latest() for number in range(cluster.partitions)}

    def count() -> int:
        with contextlib.suppress(KafkaException):  # a new topic has no leader for a moment
            return sum(answer.result().offset for answer in admin.list_offsets(ends).values())
        return 0

    return count
