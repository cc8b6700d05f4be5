"""What labels by id cost: the rate with the join on, and the memory and recovery of many waiting events."""

from functools import partial

from benchmarks.bench import Bench, print_table, scored
from benchmarks.recovery import restarted
from benchmarks.throughput import COST_HEADER, EVENTS, Cost, measure
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.kafka.sender import events_sender

_WAITING_EVENTS = 10_000_000
_LABELLED_ONE_IN = 20


def join(bench: Bench) -> None:
    def cost(source: Cluster, *options: str) -> Cost:
        with bench.running("priorflow", source, [*bench.model(4), *options]) as (cluster, processes):
            return measure(cluster, processes, EVENTS)

    rows = []
    for streams in 1, 1_000:
        with bench.topic(scored(EVENTS, streams=streams)) as source, bench.topic() as labels:
            with events_sender(labels) as send:
                ids = [f"e{number}" for number in range(0, EVENTS, _LABELLED_ONE_IN)]
                send([f'{{"id":"{id}","label":"c{place % 4}"}}'.encode() for place, id in enumerate(ids)], ids)
            off, on = bench.in_turn([partial(cost, source), partial(cost, source, "--label-topic", labels.events)])
        rows += [
            [f"{streams:,}", "off", *off.cells, ""],
            [f"{streams:,}", "on", *on.cells, f"{on.rate / off.rate:.2f}"],
        ]
    print_table("Labels by id, for one event in 20", ["Streams", "Join", *COST_HEADER, "On / off"], rows)


def waiting(bench: Bench) -> None:
    with (
        bench.topic(scored(_WAITING_EVENTS, classes=2)) as source,
        bench.running("priorflow", source, [*bench.model(2), "--label-wait", "30d"]) as (cluster, (worker,)),
    ):
        cost = measure(cluster, [worker], _WAITING_EVENTS)
        restart, megabytes = restarted(worker, streams=1)
    processing = _WAITING_EVENTS / cost.rate
    row = [f"{processing:.0f}", f"{cost.megabytes:.0f}", f"{restart:.1f}", f"{megabytes:.0f}"]
    header = ["Processing (s)", "Peak memory (MB)", "From a new process to ready (s)", "Its peak memory (MB)"]
    print_table(f"{_WAITING_EVENTS:,} waiting events of two classes", header, [row])
