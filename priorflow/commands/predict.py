"""`priorflow predict`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.atomic import replacing
from pipeline.errors import PriorflowError, printable
from pipeline.settings import Settings
from priorflow.options import NEW_FILE, model_options, option, settings_options
from priorflow.source_options import file_options

if TYPE_CHECKING:
    from pipeline.engine.model import Model
    from producers.source import Source


@click.command()
@model_options
@file_options
@option("--out", type=NEW_FILE, default="-", help="Where the predictions go, as JSON Lines.")
@settings_options
def predict(source: "Source", model: "Model | None", out: Path, settings: Settings) -> None:
    """Run the worker's engine over a file, without Kafka.

    A line that cannot be used is named and skipped, and the exit status is then 1.
    """
    from pipeline.engine.batch import tune_for_batches
    from pipeline.engine.engine import Engine

    engine = Engine(settings, model)
    tune_for_batches()
    messages = predictions = rejected = 0
    with replacing(out) as file:
        for chunk in source.chunks():
            outcome = engine.process(chunk.messages)
            file.write(outcome.json_lines)
            for row, _, detail in outcome.rejected:
                line = chunk.lines[row] if chunk.lines else messages + row + 1
                click.echo(printable(f"{source.name}, line {line}: {detail}"), err=True)
            messages += len(chunk.messages)
            predictions += sum(len(answer.rows) for answer in outcome.answers)
            rejected += len(outcome.rejected)
        if rejected and not predictions:  # most likely the wrong file or model, so an earlier output stays
            raise PriorflowError(f"{rejected:,} of {messages:,} messages could not be used, and no event is left")
    if messages and not predictions:
        click.echo("Every message has a label, so none gets a prediction; try --labels hide.", err=True)
    streams_with: dict[str, list[str]] = {}
    for report in engine.reports():
        if report.notice:
            streams_with.setdefault(report.notice, []).append(report.stream)
    for notice, (first, *others) in streams_with.items():
        click.echo(printable(f"Stream {first}{f' and {len(others):,} more' if others else ''}: {notice}"), err=True)
    if rejected:
        raise PriorflowError(f"{rejected:,} of {messages:,} messages could not be used; the others were")
