"""`priorflow fit`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from priorflow.options import EXISTING_FILE, NEW_FILE, Command, option, trust_option
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.memory import tune_for_batches
from priorflow.source_options import examples_file_options, say
lazy from priorflow.pipeline.engine.model_fitting import fit_model, point_away_from_labels
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier, load_sklearn
lazy from priorflow.producers.examples import read_examples
lazy from priorflow.producers.source import Source


def _pipeline_options(command: Command) -> Command:
    """Hand on `pipeline`, loaded, so that the file's columns can be matched to it, and the way to load it."""

    @option("--pipeline", type=EXISTING_FILE, help="Your scikit-learn pipeline, saved by skops; FILE is its holdout.")
    @trust_option
    @functools.wraps(command)
    def with_pipeline(pipeline: Path | None, trust: tuple[str, ...], **arguments: Any) -> Any:
        if not pipeline:
            return command(**arguments, pipeline=None, load_pipeline=None)
        if arguments["classifier"]:
            raise click.UsageError("give --pipeline or --classifier, not both: a pipeline is already trained")
        load = functools.partial(load_sklearn, pipeline, trust)
        return command(**arguments, pipeline=load(), load_pipeline=load)

    return with_pipeline


@click.command()
@_pipeline_options
@examples_file_options
@option("--out", type=NEW_FILE, required=True, help="The model file to write.")
@option(
    "--classifier",
    type=click.Choice(["logistic", "naive-bayes"]),
    help="What to train on features or text.  [default: logistic]",
)
def fit(
    source: Source,
    out: Path,
    classifier: str | None,
    pipeline: Classifier | None,
    load_pipeline: Callable[..., Classifier] | None,
) -> None:
    """Make a model from labelled examples.

    FILE is CSV, JSON Lines or Parquet, or - for standard input. Examples with scores give a calibration for your own
    classifier. Examples with features or text give a calibrated classifier.
    """
    tune_for_batches()
    examples = read_examples(source, say)
    if classifier and examples.layouts[0] is not None:
        raise PriorflowError("the examples carry scores; leave out --classifier, or ignore them with --scores-field ''")
    if load_pipeline:  # one that was fitted on an array learns its columns' names and order from these
        pipeline = load_pipeline(example=examples.inputs[0])
    model = fit_model(examples, classifier or "logistic", pipeline)
    model.save(out)

    if unseen := [model.classes[column] for column in model.calibration.unseen]:
        say(f"Warning: no example is of the classes {unseen}, so they are not tracked; add some and fit again.")
    if not model.classifier and point_away_from_labels(examples, model):
        say(
            "Warning: the scores are worse than chance; check that --classes names them in their order. "
            "One probability is that of the second name."
        )
    made = "your pipeline's calibration" if pipeline else "a classifier" if model.classifier else "a calibration"
    say(f"Wrote {made} for {len(model.classes)} classes, from {len(examples):,} examples, to {out}.")
