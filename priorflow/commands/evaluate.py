"""`priorflow evaluate`."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path

import click
from click.core import ParameterSource
lazy import numpy as np

from priorflow.options import model_options, option, settings_options
from priorflow.pipeline.atomic import replacing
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
lazy from priorflow.pipeline.monitoring.page import Page, self_contained
lazy from priorflow.producers.source import Source

FILE_LABEL_SHARE = 0.05


@click.command()
@model_options
@source_options(evaluating=True)
@settings_options
@option("--classifier", type=click.Choice(["logistic", "naive-bayes"]), help="What to fit.  [default: logistic]")
@option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write one self-contained HTML page.")
@option("--paper", is_flag=True, help="Stories: run the TIX paper's protocol and sweeps instead.")
def evaluate(
    source: Source,
    model: Model | None,
    settings: Settings,
    classifier: str | None,
    report: Path | None,
    paper: bool,
) -> None:
    """Compare methods on a stream whose labels are known.

    \b
    synthetic            every tracker, against the true prior
    news, reuters, rcv1  every daily learner, with and without tracking
    file PATH            your data: would priorflow help?
    """  # fmt: skip
    kind = click.get_current_context().params["kind"]
    of_stories = kind not in ("synthetic", "file")
    if paper and not of_stories:
        raise click.UsageError(f"--paper is for news, reuters and rcv1, not for {kind}")
    if (model or classifier) and of_stories:
        raise click.UsageError(f"{kind} is learnt day by day, so it takes no model and no --classifier")
    if model and classifier:
        raise click.UsageError("give a model or --classifier, not both: a model is already trained")
    if report and str(report) == "-":
        raise click.UsageError("--report needs a file name, since the table goes to standard output")

    tune_for_batches()
    # Opened first, so that a path that cannot be written fails before the work.
    with replacing(report) if report else contextlib.nullcontext() as file:
        if paper:
            page = _paper(source, settings)
        else:
            if of_stories:
                page = _learners(source, settings, traced=bool(report))
            else:
                compare = _file if kind == "file" else _trackers
                page = compare(source, settings, model, classifier, traced=bool(report))
            print_page(page)
        if file:
            file.write(self_contained(page))
    if report:
        say(f"\nWrote {report}.")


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


def _paper(source: Source, settings: Settings) -> Page:
    return paper_page(source.name, evaluate_paper(source, settings, click.get_current_context().params["seed"]))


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
