"""Start Apache Kafka, and print each section's table."""

import argparse
import contextlib
import tempfile
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.commands import commands, startup
from benchmarks.late_labels import join, waiting
from benchmarks.latency import latency
from benchmarks.python_api import python
from benchmarks.recovery import recovery
from benchmarks.svm_solvers import svm
from benchmarks.throughput import growth, peers, text, warm_broker, workers
from priorflow.pipeline.kafka.local_kafka import temporary_kafka

SECTIONS = {
    section.__name__: section
    for section in (peers, latency, text, growth, workers, join, waiting, recovery, startup, commands, python, svm)
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; all by default")
parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
parser.add_argument("--reuters", type=Path, help="Reuters-21578, in place of synthetic news")
parser.add_argument("--broker", help="a running Kafka, in place of a new one")
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"there is no section {unknown.pop()!r}")

with (
    contextlib.nullcontext(arguments.broker) if arguments.broker else temporary_kafka() as broker,
    tempfile.TemporaryDirectory() as folder,
):
    bench = Bench(broker, Path(folder), arguments.repeats, arguments.reuters and arguments.reuters.resolve())
    if not arguments.broker:
        warm_broker(bench)
    for name in arguments.sections or SECTIONS:
        SECTIONS[name](bench)
