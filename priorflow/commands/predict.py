"""`priorflow predict`."""

from pathlib import Path

import click

from priorflow.options import NEW_FILE, model_options, option, settings_options
from priorflow.pipeline.atomic import replacing
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.memory import tune_for_batches
from priorflow.pipeline.settings import Settings
from priorflow.source_options import file_options, say
lazy from priorflow.pipeline.engine.engine import Engine
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.engine.shared_setup import Setup
lazy from priorflow.pipeline.messages.json_codec import encode_predictions
lazy from priorflow.producers.source import Source

_MOST_REPEATS_SHOWN = 10


class _Refusals:
    """Names each refused line, but only counts the rest of a long run with one cause, as from a wrong option."""

    def __init__(self, file: str) -> None:
        self._file, self._cause, self._repeats, self._last_line = file, "", 0, 0

    def add(self, line: int, cause: str) -> None:
        if cause != self._cause:
            self.end_run()
        self._cause, self._repeats, self._last_line = cause, self._repeats + 1, line
        if self._repeats <= _MOST_REPEATS_SHOWN:
            say(f"{self._file}, line {line}: {cause}")

    def end_run(self) -> None:
        if (more := self._repeats - _MOST_REPEATS_SHOWN) > 0:
            say(f"{self._file}: the same for {more:,} more, up to line {self._last_line}")
        self._repeats = 0


@click.command()
@model_options
@file_options
@option("--out", type=NEW_FILE, default="-", help="Where the predictions go, as JSON Lines.")
@settings_options
def predict(source: Source, model: Model | None, out: Path, settings: Settings) -> None:
    """Run the worker's engine over a file, without Kafka.

    A line that cannot be used is named and skipped, and the exit status is then 1.
    """
    engine = Engine(Setup(settings, model))
    tune_for_batches()
    messages = predictions = rejected = 0
    refusals = _Refusals(source.name)
    with replacing(out) as file:
        for chunk in source.chunks():
            events, unread = chunk.decoded
            answered = engine.process_and_train(events)
            file.write(b"\n".join([*encode_predictions(answered), b""]))
            for row, refusal in sorted((unread | answered.refused).items()):
                refusals.add(chunk.lines[row] if chunk.lines else messages + row + 1, str(refusal))
            messages += len(chunk.messages)
            predictions += len(answered)
            rejected += len(unread) + len(answered.refused)
        refusals.end_run()
        if rejected and not predictions:  # most likely the wrong file or model, so an earlier output stays
            raise PriorflowError(f"{rejected:,} of {messages:,} messages could not be used, and no event is left")
    if messages and not predictions:
        say("Every message has a label, so none gets a prediction; try --labels hide.")
    streams_with: dict[str, list[str]] = {}
    for report in engine.reports():
        if report.notice:
            streams_with.setdefault(report.notice, []).append(report.stream)
    for notice, (first, *others) in streams_with.items():
        say(f"Stream {first}{f' and {len(others):,} more' if others else ''}: {notice}")
    if rejected:
        raise PriorflowError(f"{rejected:,} of {messages:,} messages could not be used; the others were")
