"""`priorflow replay`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from priorflow.options import NEW_FILE, cluster_options, labels_per_day_option, option
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.producers.choices import Pace
from priorflow.progress import Send, counting
from priorflow.source_options import pace_options, say, source_options
lazy from priorflow.pipeline.kafka.sender import events_sender
lazy from priorflow.producers import pacing
lazy from priorflow.producers.files.writing import writing
lazy from priorflow.producers.looping import looped
lazy from priorflow.producers.source import Source


@click.command()
@source_options()
@labels_per_day_option
@pace_options
@option("--loop", is_flag=True, help="Start again at the end, with ids and times that go on.")
@option("--out", type=NEW_FILE, help="Write a file, in the format of its extension, in place of Kafka; or -.")
@option("--holdout-out", type=NEW_FILE, help="synthetic: write the labelled holdout here, for `fit`; send nothing.")
@cluster_options
def replay(
    source: Source,
    labels_per_day: int,
    pace: Pace,
    loop: bool,
    out: Path | None,
    holdout_out: Path | None,
    cluster: Cluster,
) -> None:
    """Send a source's messages to Kafka.

    SOURCE is synthetic, news, reuters, rcv1 or file. PATH is the corpus or the file.
    """
    if loop and out and str(out) != "-":
        raise click.UsageError("--loop never ends, so it cannot finish a file; use --out - or Kafka")
    if holdout_out:
        if not source.holdout:
            raise click.UsageError(f"{source.name} has no holdout; only synthetic has")
        holdout = source.holdout().encoded
        with writing(holdout_out) as write:
            write(holdout)
        say(f"Wrote {len(holdout):,} examples to {holdout_out}.")
        if not out:
            return
    if loop:
        source = looped(source)
    with _file_writer(out) if out else events_sender(cluster) as send, counting(source.total, send) as counted:
        sent = pacing.replay(source, counted, pace)
    if str(out) != "-":
        say(f"Wrote {sent:,} messages to {out}." if out else f"Sent {sent:,} messages.")


@contextmanager
def _file_writer(path: Path) -> Iterator[Send]:
    with writing(path) as write:
        yield lambda messages, keys: write(messages)
