"""`priorflow predict`."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import click
lazy import numpy as np

from priorflow.options import (
    EXISTING_FILE,
    NEW_FILE,
    label_id_option,
    model_options,
    option,
    settings_options,
    with_label_wait,
)
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.memory import tune_for_batches
from priorflow.pipeline.settings import Settings
from priorflow.source_options import file_options, label_source, say
lazy from priorflow.pipeline.engine.local_run import LocalRun, Place, Refused
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.engine.shared_setup import Setup
lazy from priorflow.pipeline.labels.merging import LabelQueue
lazy from priorflow.pipeline.messages.events import UNSENT, Events
lazy from priorflow.pipeline.messages.json_codec import encode, encode_predictions
lazy from priorflow.pipeline.messages.predictions import Predictions
lazy from priorflow.pipeline.messages.stream_report import StreamReport
lazy from priorflow.producers.files.writing import writing
lazy from priorflow.producers.source import Source

_MOST_REPEATS_SHOWN = 10


@click.command()
@model_options
@file_options
@option("--out", type=NEW_FILE, default="-", help="Where the predictions go: JSON Lines, or as its name ends.")
@option("--summaries", type=NEW_FILE, help="Where each period's summary goes.")
@option("--label-file", type=EXISTING_FILE, help="Labels by id, with when each came. Implies --label-wait 30d.")
@label_id_option
@settings_options
def predict(
    *,
    source: Source,
    model: Model | None,
    out: Path,
    summaries: Path | None,
    label_file: Path | None,
    label_id_field: str | None,
    settings: Settings,
) -> None:
    """Run the worker's engine over a file, without Kafka.

    A line that cannot be used is named and skipped, and the exit status is then 1.
    """
    if summaries and summaries.resolve() == out.resolve():
        raise click.UsageError(f"--summaries and --out are both {out}; give each its own file")
    run = LocalRun(Setup(with_label_wait(settings, has_labels=bool(label_file)), model, publishes=bool(summaries)))
    tune_for_batches()
    job, predicted = _FileJob(run, source, label_source(label_file, label_id_field) if label_file else None), 0
    with writing(out) as write, writing(summaries) if summaries else nullcontext() as write_summaries:
        for predictions in job.predictions():
            write(encode_predictions(predictions))
            predicted += len(predictions)
        problem = f"{job.refusals.count:,} of {job.messages:,} messages could not be used"
        if job.refusals.count and not predicted:  # most likely the wrong file or model, so an earlier output stays
            raise PriorflowError(f"{problem}, and no event is left")
        if write_summaries:
            write_summaries(list(map(encode, run.summaries())))
    if job.messages and not predicted:
        say("Every message has a label, so none gets a prediction; try --labels hide.")
    _say_notices(run.engine.reports())
    if job.refusals.count:
        raise PriorflowError(f"{problem}; the others were")


class _FileJob:
    """The rows of the events' file count up from 0 in each chunk, and the label file's lines down from UNSENT."""

    def __init__(self, run: LocalRun, source: Source, labels: Source | None) -> None:
        self.messages, self.refusals = 0, _Refusals()
        self._run, self._source, self._labels = run, source, labels
        self._lines: range | list[int] = []

    def predictions(self) -> Iterator[Predictions]:
        queue, read = self._read_labels(self._labels) if self._labels else None, 0
        for chunk in self._source.chunks():
            events, unread = chunk.decoded
            self._lines = list(chunk.lines) if chunk.lines else range(read + 1, read + 1 + len(chunk.messages))
            read, self.messages = read + len(chunk.messages), self.messages + len(chunk.messages)
            predictions, refused = self._run.process(queue.among(events) if queue else events, self._place_of)
            self.refusals.add(refused + [(self._place_of(row), refusal) for row, refusal in unread.items()])
            yield predictions
        if queue:
            self.refusals.add(self._run.process(queue.rest(), self._place_of)[1])
        self.refusals.add(self._run.unmatched_labels())
        self.refusals.end_run()

    def _place_of(self, row: int) -> Place:
        return (self._labels.name, UNSENT - row) if self._labels and row < 0 else (self._source.name, self._lines[row])

    def _read_labels(self, labels: Source) -> LabelQueue | None:
        parts = []
        for chunk in labels.chunks():
            events, unread = chunk.decoded
            lines = np.array(chunk.lines)
            self.messages += len(lines)
            self.refusals.add([((labels.name, lines.item(row)), refusal) for row, refusal in unread.items()])
            parts.append(replace(events, rows=UNSENT - lines[events.rows]).where(events.labelled))
        if any(np.isnan(part.times).any() for part in parts):
            say(f"{labels.name}: a label with no time counts as known straight after its event.")
        return LabelQueue(Events.joined(parts)) if parts else None


class _Refusals:
    """Names each refused line, but only counts the rest of a long run with one cause, as from a wrong option."""

    def __init__(self) -> None:
        self.count = self._repeats = self._last_line = 0
        self._file = self._cause = ""

    def add(self, refused: list[Refused]) -> None:
        for (file, line), cause in sorted((place, str(refusal)) for place, refusal in refused):
            if (file, cause) != (self._file, self._cause):
                self.end_run()
            self._file, self._cause, self._last_line = file, cause, line
            self.count, self._repeats = self.count + 1, self._repeats + 1
            if self._repeats <= _MOST_REPEATS_SHOWN:
                say(f"{file}, line {line}: {cause}")

    def end_run(self) -> None:
        if (more := self._repeats - _MOST_REPEATS_SHOWN) > 0:
            say(f"{self._file}: the same for {more:,} more, up to line {self._last_line}")
        self._repeats = 0


def _say_notices(reports: list[StreamReport]) -> None:
    streams_with: dict[str, list[str]] = {}
    for report in reports:
        if report.notice:
            streams_with.setdefault(report.notice, []).append(report.stream)
    for notice, (first, *others) in streams_with.items():
        say(f"Stream {first}{f' and {len(others):,} more' if others else ''}: {notice}")
