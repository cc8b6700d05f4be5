"""`priorflow broker`."""

import os
from pathlib import Path

import click
lazy import platformdirs

from priorflow.options import EXISTING_FILE, option
lazy from priorflow.pipeline.kafka.local_kafka import KAFKA_VERSION, prepare


@click.command()
@option("--port", type=click.IntRange(1, 65_535), default=9092, help="On 127.0.0.1.")
@option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where topics are kept between runs.  [default: a folder per port among the user's data]",
)
@option("--properties", type=EXISTING_FILE, help="Kafka settings to add or override.")
def broker(port: int, data_dir: Path | None, properties: Path | None) -> None:
    """Run Apache Kafka on loopback, for local work. Needs Java 25 and Maven."""
    folder = data_dir or platformdirs.user_data_path("priorflow") / f"broker-{port}"
    command = prepare(port, folder, properties.read_text("utf-8") if properties else "")
    click.echo(f"Starting Apache Kafka {KAFKA_VERSION} on 127.0.0.1:{port}, with its data in {folder}", err=True)
    os.execv(command[0], command)  # Kafka takes this process's place, and so gets its signals
