"""`priorflow worker`."""

import logging
from typing import TYPE_CHECKING

import click

from pipeline.cluster import Cluster
from pipeline.fields import Fields
from pipeline.settings import Settings
from priorflow.options import PORT, cluster_options, field_options, model_options, option, settings_options

if TYPE_CHECKING:
    from pipeline.engine.model import Model


@click.command()
@model_options
@option("--http-port", type=PORT, default=8000, help="For /, /metrics, /healthz and /readyz.")
@option("--http-host", default="127.0.0.1", help="The address that HTTP listens on. It has no authentication.")
@settings_options
@field_options
@cluster_options
def worker(
    model: Model | None, http_port: int, http_host: str, settings: Settings, fields: Fields, cluster: Cluster
) -> None:
    """Turn events from Kafka into prior-adjusted predictions."""
    from pipeline.engine.engine import Engine
    from pipeline.monitoring.monitor import Monitor
    from pipeline.monitoring.server import serve
    from pipeline.streaming.context import Job
    from pipeline.streaming.topics import Topics
    from pipeline.streaming.worker import run

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    log = logging.getLogger("priorflow")
    log.setLevel(logging.INFO)

    Engine(settings, model, fields)  # refuses bad settings before any topic is made
    monitor = Monitor()
    server = serve(monitor, http_host, http_port)
    try:
        topics = Topics(cluster)
        topics.ensure_all()
        log.info("reading %s; charts at http://%s:%d/", cluster.events, http_host, server.port)
        run(Job(settings, model, fields, topics, monitor))
    finally:
        server.close()
