"""How long a new worker takes to get ready from Kafka alone, beside how long the work took."""

import json
import subprocess
import time
import urllib.error
import urllib.request

import psutil

from benchmarks.bench import PRIORFLOW, Bench, print_table, scored
from benchmarks.throughput import measure
from priorflow.pipeline.kafka.local_kafka import free_port

_STREAMS, _SCORED_EVENTS, _DAYS = 1_000, 1_000_000, 365


def recovery(bench: Bench) -> None:
    news = subprocess.run(
        [PRIORFLOW, "replay", "news", "--days", str(_DAYS), "--out", "-"], check=True, capture_output=True
    )
    stories = [json.loads(line) | {"stream": "wire"} for line in news.stdout.splitlines()]
    events = _SCORED_EVENTS + sum("label" not in story for story in stories)
    with bench.topic(scored(_SCORED_EVENTS, streams=_STREAMS)) as source:
        bench.send(source, stories)
        with bench.running("priorflow", source, bench.model(4)) as (cluster, (first,)):
            processing = events / measure(cluster, [first], events).rate
            restart, _ = restarted(first, _STREAMS + 1)
    row = [f"{processing:.1f}", f"{restart:.1f}", f"{restart / processing:.3f}"]
    title = f"Recovery: {_STREAMS:,} streams of scores and {_DAYS} days of text"
    print_table(title, ["Processing (s)", "From a new process to ready (s)", "Ratio"], [row])


def restarted(first: psutil.Popen, streams: int) -> tuple[float, float]:
    """Replace a worker. Return the seconds until the new one is ready, and its peak megabytes by then."""
    command, port, peak = first.args, free_port(), 0
    first.terminate()
    first.wait()
    start = time.perf_counter()
    with psutil.Popen([*command, "--http-port", str(port)], stderr=subprocess.PIPE, text=True) as second:
        while not _is_ready(port) and second.poll() is None:
            peak = max(peak, second.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        second.terminate()
        log = second.communicate()[1]
    if f"recovered {streams} streams" not in log:
        raise SystemExit(f"the second worker did not recover every stream:\n{log}")
    return seconds, peak / 1e6


def _is_ready(port: int) -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").close()
    except urllib.error.URLError:
        return False
    return True
