"""`priorflow tail`."""

import select
import sys

import click
lazy import msgspec

from priorflow.options import AT_LEAST_ONE, cluster_options, option
from priorflow.pipeline.errors import printable
from priorflow.pipeline.kafka.cluster import Cluster
lazy from priorflow.pipeline.kafka.reader import dead_letter_json, follow
lazy from priorflow.pipeline.messages.stream_report import StreamReport
lazy from priorflow.pipeline.messages.wire import Prediction

_CLASSES_SHOWN = 6


@click.command()
@option(
    "--show",
    type=click.Choice(["predictions", "priors", "summaries", "dead-letters"]),
    default="predictions",
    help="The topic to follow.",
)
@option(
    "--from-start/--from-now", default=True, help="Begin with what the topic already holds, or with what comes next."
)
@option("--count", type=AT_LEAST_ONE, help="End after this many.")
@cluster_options
def tail(show: str, from_start: bool, count: int | None, cluster: Cluster) -> None:
    """Show predictions as they arrive; JSON Lines when piped."""
    topic = getattr(cluster, show.replace("-", "_"))
    remaining = count or sys.maxsize
    with follow(cluster, topic, from_start) as read:
        if sys.stderr.isatty():
            click.echo(f"Following {topic}; Ctrl-C ends.", err=True)
        while remaining and not _reader_has_gone():
            records = read(0.5)[:remaining]
            remaining -= len(records)
            lines = [
                dead_letter_json(record) if show == "dead-letters" else record.value() or b"" for record in records
            ]
            if sys.stdout.isatty():
                summary = _prior_summary if show == "priors" else _summary
                lines = [printable(summary(line)).replace("\n", "\\n").encode() for line in lines]
            sys.stdout.buffer.write(b"\n".join([*lines, b""]))
            sys.stdout.buffer.flush()


def _reader_has_gone() -> bool:
    """A quiet topic gives nothing to write, so a pipe that `head` has closed would never be seen to break."""
    watch = select.poll()
    watch.register(sys.stdout, select.POLLERR | select.POLLHUP)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in watch.poll(0))


def _prior_summary(line: bytes) -> str:
    try:
        report = msgspec.json.decode(line, type=StreamReport)
    except msgspec.DecodeError, UnicodeDecodeError:
        return line.decode(errors="replace")
    commonest = sorted(report.prior.items(), key=lambda item: -item[1])[:_CLASSES_SHOWN]
    shares = " ".join(f"{name}={share:.2f}" for name, share in commonest)
    state = f"trust={report.trust:.2f}  {shares}  {report.notice or ''}"
    return f"{report.stream:<12} {report.events:>11,} events  {state}".rstrip()


def _summary(line: bytes) -> str:
    try:
        prediction = msgspec.json.decode(line, type=Prediction)
    except msgspec.DecodeError, UnicodeDecodeError:
        return line.decode(errors="replace")
    event, label = f"{prediction.stream:<12} {prediction.id!s:<14}", prediction.label
    if label is None:
        return f"{event} no prediction: {prediction.reason}"
    changed = "" if label == prediction.unadjusted_label else f"  (unadjusted: {prediction.unadjusted_label})"
    return f"{event} {label:<14} p={prediction.probabilities[label]:.2f}  prior={prediction.prior[label]:.2f}{changed}"
