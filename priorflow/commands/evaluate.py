"""`priorflow evaluate`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
lazy import numpy as np

from priorflow.options import Command, model_options, option, settings_options
from priorflow.pipeline.atomic import replacing
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.memory import tune_for_batches
from priorflow.pipeline.settings import Settings
from priorflow.progress import counting
from priorflow.source_options import say, source_options
lazy from priorflow.commands.evaluate_paper import evaluate_paper
lazy from priorflow.pipeline.arrays import objects
lazy from priorflow.pipeline.engine.model import Model
lazy from priorflow.pipeline.evaluation import protocols, report_pages
lazy from priorflow.pipeline.evaluation.comparison import Comparison
lazy from priorflow.pipeline.evaluation.report_pages import paper_page
lazy from priorflow.pipeline.evaluation.rows import LateLabels, Rows
lazy from priorflow.pipeline.evaluation.terminal import print_page
lazy from priorflow.pipeline.evaluation.verdict import admit_left_out
lazy from priorflow.pipeline.monitoring.page import Page, self_contained
lazy from priorflow.producers.source import Source

FILE_LABEL_SHARE = 0.05
_NOT_EVALUATED = {
    "unlabelled": "a row without a label is not scored. Write that class into the file's empty labels",
    "label_wait": "it takes each row's label from the row itself. Try late labels with --late-labels and --label-delay",
    "summary_period": "it writes no summaries. Get them from `priorflow predict --summaries FILE`",
}


def _publishing(command: Command) -> Command:
    """Add --report, and show the page that the command hands to `finish`.

    That waits until the source is closed, because only then does its reader raise an error for unreadable lines.
    """

    @option(
        "--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write one self-contained HTML page."
    )
    @functools.wraps(command)
    def publishing(report: Path | None, **arguments: Any) -> None:
        if report and str(report) == "-":
            raise click.UsageError("--report needs a file name, since the table goes to standard output")
        finished: list[Page] = []
        unreadable = None
        # Opened first, so that a path that cannot be written fails before the work.
        with replacing(report) if report else contextlib.nullcontext() as file:
            try:
                command(**arguments, traced=bool(report), finish=finished.append)
            except PriorflowError as error:
                if not finished:
                    raise
                unreadable = error
                admit_left_out(finished[0].cards, "Could every row be read?", f"{error}.")
            if not arguments["paper"]:  # which prints longer tables of its own
                print_page(finished[0])
            if file:
                file.write(self_contained(finished[0]))
        if report:
            say(f"\nWrote {report}.")
        if unreadable:
            raise unreadable

    return publishing


@click.command()
@_publishing
@model_options
@source_options(evaluating=True)
@settings_options
@option("--classifier", type=click.Choice(["logistic", "naive-bayes"]), help="What to fit.  [default: logistic]")
@option("--paper", is_flag=True, help="Stories: run the TIX paper's protocol and sweeps instead.")
def evaluate(
    *,
    source: Source,
    model: Model | None,
    settings: Settings,
    classifier: str | None,
    paper: bool,
    traced: bool,
    finish: Callable[[Page], None],
) -> None:
    """Compare methods on a stream whose labels are known.

    \b
    synthetic            every tracker, against the true prior
    news, reuters, rcv1  every daily learner, with and without tracking
    file PATH            your data: would priorflow help?
    """  # fmt: skip
    context = click.get_current_context()
    for name, cause in _NOT_EVALUATED.items():
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"evaluate takes no --{name.replace('_', '-')} or PRIORFLOW_{name.upper()}: {cause}")
    kind = context.params["kind"]
    of_stories = kind not in ("synthetic", "file")
    if paper and not of_stories:
        raise click.UsageError(f"--paper is for news, reuters and rcv1, not for {kind}")
    if (model or classifier) and of_stories:
        raise click.UsageError(f"{kind} is learnt day by day, so it takes no model and no --classifier")
    if model and classifier:
        raise click.UsageError("give a model or --classifier, not both: a model is already trained")

    tune_for_batches()
    if paper:
        finish(paper_page(source.name, source.classes[:-1], evaluate_paper(source, settings, context.params["seed"])))
    elif of_stories:
        finish(_learners(source, settings, traced))
    else:
        compare = _file if kind == "file" else _trackers
        finish(compare(source, settings, model, classifier, traced))


for _option in evaluate.params:
    if isinstance(_option, click.Option) and _option.name in _NOT_EVALUATED:
        _option.hidden = True


def _trackers(source: Source, settings: Settings, model: Model | None, kind: str | None, traced: bool) -> Page:
    assert source.holdout
    model = model or protocols.fit(source.holdout().decoded[0], kind)
    comparison = protocols.compare_trackers(settings, model, source.classes, traced)
    _run(comparison, _rows(source), source.total)
    return report_pages.trackers_page(source.name, comparison)


def _learners(source: Source, settings: Settings, traced: bool) -> Page:
    if settings.positive is None and len(source.classes) == 2:  # one topic against the rest
        settings = dataclasses.replace(settings, positive=source.classes[0])
    comparison = protocols.compare_learners(settings, source.classes, traced)
    _run(comparison, _rows(source), source.total)
    return report_pages.learners_page(source.name, comparison)


def _file(source: Source, settings: Settings, model: Model | None, kind: str | None, traced: bool) -> Page:
    context = click.get_current_context()
    given = context.params
    stream, holdout = _rows(source), None
    if model is None:
        model, holdout, stream = protocols.fit_on_first_rows(stream, given["holdout_size"], kind)
    elif given["holdout_size"]:
        raise click.UsageError("give a model or --holdout-size, not both: with a model, every row is tested on")
    unset = context.get_parameter_source("late_labels") is ParameterSource.DEFAULT
    late = LateLabels(FILE_LABEL_SHARE if unset else given["late_labels"], given["label_delay"], given["seed"])
    comparison = protocols.compare_on_file(settings, model, late, traced)
    _run(comparison, stream, None)
    return report_pages.file_page(Path(source.name).name, comparison, holdout)


def _rows(source: Source) -> Iterable[Rows]:
    seen = 0
    for chunk in source.chunks():
        (events, refused), count = chunk.decoded, len(chunk.messages)
        lines, seen = np.array(chunk.lines or range(seen + 1, seen + count + 1)), seen + count
        truth = objects(chunk.truth or [None] * count)[events.rows]
        priors = None if chunk.true_priors is None else chunk.true_priors[events.rows]
        by_line = {int(lines[row]): refusal for row, refusal in refused.items()}
        yield Rows(dataclasses.replace(events, rows=lines[events.rows]), truth, priors, by_line)


def _run(comparison: Comparison, stream: Iterable[Rows], total: int | None) -> None:
    with counting(total, lambda messages, keys: None, "Evaluating") as count:
        for rows in stream:
            comparison.add(rows)
            count([b""] * len(rows), [])
