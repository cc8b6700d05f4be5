"""Time from producing an event to reading its prediction, at a steady rate."""

import gc
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Producer

from benchmarks.bench import Bench, print_table, scored
from priorflow.pipeline.kafka.reader import follow

RATE = 5_000
_SYSTEMS = "priorflow", "Quix Streams"
_WARM_SECONDS, _SECONDS = 4, 12


class Latency(NamedTuple):
    median: float
    percentile_99: float


class _Timed(msgspec.Struct):
    time: float


def measure(bench: Bench, system: str, streams: int) -> Latency:
    events = list(scored(RATE * (_WARM_SECONDS + _SECONDS), streams=streams))
    delays: list[float] = []
    gc.freeze()  # a pause of this process would count against the system
    with (
        bench.topic(events[:1]) as source,
        bench.running(system, source, bench.model(4)) as (cluster, _),
        follow(cluster, cluster.predictions, from_start=True) as read,
    ):
        if not read(120):
            raise SystemExit(f"{system} did not start")
        producer = Producer({"bootstrap.servers": bench.broker, "linger.ms": 1, "partitioner": "murmur2_random"})
        sent, start = 0, time.time()
        while len(delays) < len(events):
            for event in events[sent : int((time.time() - start) * RATE)]:
                producer.produce(source.events, msgspec.json.encode(event | {"time": time.time()}), event["stream"])
                sent += 1
            producer.poll(0)
            records, now = read(0.001), time.time()
            delays += [now - msgspec.json.decode(record.value(), type=_Timed).time for record in records]
            if now - start > 10 * _SECONDS:
                raise SystemExit(f"{system} answered {len(delays):,} of {len(events):,} events")
    return Latency(*np.percentile(delays[RATE * _WARM_SECONDS :], [50, 99]) * 1000)


def latency(bench: Bench) -> None:
    def rows() -> Iterator[list[str]]:
        for streams in (1, 1_000):
            found = bench.in_turn([partial(measure, bench, system, streams) for system in _SYSTEMS])
            for system, figures in zip(_SYSTEMS, found, strict=True):
                yield [f"{streams:,}", system, *(f"{figure:.1f}" for figure in figures)]

    print_table(
        f"Latency at {RATE:,} events a second", ["Streams", "System", "Median (ms)", "99th percentile (ms)"], rows()
    )
