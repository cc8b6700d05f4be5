"""`priorflow fit`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pipeline.errors import PriorflowError
from priorflow.options import EXISTING_FILE, NEW_FILE, option
from priorflow.source_options import file_options, say

if TYPE_CHECKING:
    from producers.source import Source


@click.command()
@file_options(fitting=True)
@option("--out", type=NEW_FILE, required=True, help="The model file to write.")
@option(
    "--classifier",
    type=click.Choice(["logistic", "naive-bayes"]),
    help="What to train on features or text.  [default: logistic]",
)
@option("--pipeline", type=EXISTING_FILE, help="Your scikit-learn pipeline, saved by skops; FILE is then its holdout.")
@option("--trust", multiple=True, metavar="TYPE", help="A type in --pipeline that skops does not trust by itself.")
def fit(source: "Source", out: Path, classifier: str | None, pipeline: Path | None, trust: tuple[str, ...]) -> None:
    """Make a model from labelled examples.

    FILE is CSV, JSON Lines or Parquet, or - for standard input. Examples with scores give a calibration for your own
    classifier. Examples with features or text give a calibrated classifier.
    """
    from pipeline.engine.fitting import BadExample, fit_model
    from producers.examples import read_examples

    if pipeline and classifier:
        raise click.UsageError("give --pipeline or --classifier, not both: a pipeline is already trained")
    own = None
    if pipeline:
        from pipeline.daily.classifiers import load_sklearn

        own = load_sklearn(pipeline, trust)
    lines, examples = read_examples(source, say)
    if classifier and examples and examples[0].scores is not None:
        raise PriorflowError("the examples carry scores; leave out --classifier, or ignore them with --scores-field ''")
    try:
        model = fit_model(examples, classifier or "logistic", own)
    except BadExample as error:
        raise PriorflowError(f"line {lines[error.position]}: {error.cause}") from None
    model.save(out)

    if unseen := [model.classes[column] for column in model.calibration.unseen]:
        say(f"Warning: no example is of the classes {unseen}, so they are not calibrated; add some and fit again.")
    made = "your pipeline's calibration" if own else "a classifier" if model.classifier else "a calibration"
    say(f"Wrote {made} for {len(model.classes)} classes, from {len(examples):,} examples, to {out}.")
