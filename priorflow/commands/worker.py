"""`priorflow worker`."""

import logging

import click

from priorflow.options import (
    PORT,
    cluster_options,
    field_options,
    label_id_option,
    model_options,
    option,
    settings_options,
    with_label_wait,
)
from priorflow.pipeline.kafka.cluster import Cluster
from priorflow.pipeline.messages.fields import Fields
from priorflow.pipeline.settings import Settings
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.engine.shared_setup import Setup
lazy from priorflow.pipeline.kafka.topics import Topics
lazy from priorflow.pipeline.monitoring.monitor import Monitor
lazy from priorflow.pipeline.monitoring.server import serve
lazy from priorflow.pipeline.worker.app import Job
lazy from priorflow.pipeline.worker.lifecycle import run


@click.command()
@model_options
@option("--http-port", type=PORT, default=8000, help="For /, /metrics, /healthz and /readyz.")
@option("--http-host", default="127.0.0.1", help="The address that HTTP listens on. It has no authentication.")
@settings_options
@field_options
@label_id_option
@cluster_options
def worker(
    model: Model | None,
    http_port: int,
    http_host: str,
    settings: Settings,
    fields: Fields,
    label_id_field: str | None,
    cluster: Cluster,
) -> None:
    """Turn events from Kafka into prior-adjusted predictions."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    log = logging.getLogger("priorflow")
    log.setLevel(logging.INFO)

    settings = with_label_wait(settings, bool(cluster.label_topics))
    setup = Setup(settings, model, fields.classes)  # refuses bad settings before any topic is made
    monitor = Monitor()
    server = serve(monitor, http_host, http_port)
    try:
        topics = Topics(cluster)
        topics.ensure_all()
        log.info("reading %s; charts at http://%s:%d/", cluster.events, http_host, server.port)
        run(Job(setup, fields, fields.of_labels(label_id_field), topics, monitor))
    finally:
        server.close()
