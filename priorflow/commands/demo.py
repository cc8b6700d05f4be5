"""`priorflow demo`."""

import contextlib
import dataclasses
import secrets

import click

from priorflow.options import PORT, cluster_options, model_options, option, settings_options
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.settings import Settings
from priorflow.producers.choices import Pace
from priorflow.source_options import pace_options, source_options
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.engine.model_fitting import fit_model
lazy from priorflow.pipeline.engine.shared_setup import Setup
lazy from priorflow.pipeline.evaluation.frozen import FrozenLearner
lazy from priorflow.pipeline.evaluation.report_pages import demo_page
lazy from priorflow.pipeline.evaluation.terminal import print_page
lazy from priorflow.pipeline.kafka.clients import embedded_cluster
lazy from priorflow.pipeline.kafka.local_kafka import free_port, temporary_kafka
lazy from priorflow.pipeline.kafka.reader import follow
lazy from priorflow.pipeline.kafka.sender import events_sender
lazy from priorflow.producers.pacing import replay
lazy from priorflow.producers.source import Source
lazy from priorflow.progress import counting
lazy from priorflow.round_trip import RoundTrip
lazy from priorflow.worker_process import worker_process

_WATCHING_SECONDS = 60


@click.command()
@model_options
@source_options(default="synthetic")
@option(
    "--apache-kafka", is_flag=True, help="Start Apache Kafka in place of the embedded cluster; needs Java and Maven."
)
@option("--keep-running", is_flag=True, help="Replay over a minute, and leave the live page up until Ctrl-C.")
@option("--http-port", type=PORT, help="Of the live page.  [default: any that is free]")
@pace_options
@settings_options
@cluster_options
def demo(
    source: Source,
    model: Model | None,
    apache_kafka: bool,
    keep_running: bool,
    http_port: int | None,
    pace: Pace,
    settings: Settings,
    cluster: Cluster,
) -> None:
    """Run a broker, a worker and a replay together, and compare adjusted with unadjusted results.

    Stories are also compared with a model that is frozen on its first day. The broker is librdkafka's embedded
    cluster, unless --broker or --apache-kafka is given.
    """
    if cluster.label_topics:
        raise click.UsageError(
            "demo takes no --label-topic, since it sends all its labels among the events. To join a file's labels by "
            "id, give --label-wait; to read a topic of labels, run `priorflow worker`"
        )
    if model is None and source.holdout:
        _say("Fitting a model on the holdout (the first run also compiles the tracker)")
        model = fit_model(source.holdout().decoded[0])
    setup = Setup(settings, model)  # refuses bad settings before anything is started
    of_stories = click.get_current_context().params["kind"] not in ("synthetic", "file")
    frozen = FrozenLearner(setup) if of_stories and not setup.classifies else None
    with contextlib.ExitStack() as stack:
        if not _was_given("broker"):
            broker = stack.enter_context(temporary_kafka() if apache_kafka else embedded_cluster())
            cluster = Cluster(broker, cluster.prefix, partitions=cluster.partitions)
        elif not _was_given("prefix"):  # made-up events must not mix with real ones
            cluster = dataclasses.replace(cluster, prefix=f"priorflow-demo-{secrets.token_hex(3)}")
        send_events = stack.enter_context(events_sender(cluster))
        predictions = stack.enter_context(follow(cluster, cluster.predictions, from_start=False))
        _say(f"Starting a worker on Kafka at {cluster.broker}, with the prefix {cluster.prefix}")
        trust = click.get_current_context().params["trust"]
        worker = stack.enter_context(worker_process(cluster, settings, model, trust, http_port or free_port()))
        worker.wait_until_ready()
        _say(f"Live page: {worker.address}")

        if keep_running and source.total and not (pace.rate or pace.speed):  # slowly enough to watch
            pace = dataclasses.replace(pace, rate=source.total / _WATCHING_SECONDS)
        trip = RoundTrip(send_events, predictions, worker.handled, settings.positive, frozen)
        with counting(source.total, trip.send) as send:
            replay(source, send, pace, trip.expect)
            trip.finish()
        handled = worker.handled()
        print_page(demo_page(source.name, trip.board))
        click.echo(f"\n{trip.answered:,} predictions, {trip.examples:,} labelled examples.")
        if keep_running:
            click.echo(f"Still running at {worker.address} (Ctrl-C ends it)")
            with contextlib.suppress(KeyboardInterrupt):
                worker.wait()
        if handled.dead_letters:
            raise PriorflowError(f"{handled.dead_letters:,} messages could not be used; `priorflow predict` names them")


def _was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is not click.core.ParameterSource.DEFAULT


def _say(text: str) -> None:
    click.echo(text, err=True)
