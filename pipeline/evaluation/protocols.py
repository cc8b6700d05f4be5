"""What is compared on each kind of stream."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.model_fitting import BadExample, fit_model
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.evaluation.comparison import Comparison, Method
from priorflow.pipeline.evaluation.rows import LateLabels, Rows
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.settings import LEARNERS, TRACKERS, Settings

CALIBRATED, TRACKED = "calibrated only", "tracked, no labels"
HOLDOUT_SHARE = 0.2
MAX_HOLDOUT = 5_000


def compare_trackers(settings: Settings, model: Model, classes: Sequence[str], traced: bool) -> Comparison:
    """Every tracker on one model, against the true priors of `classes`."""
    if set(classes) != set(model.classes):
        raise PriorflowError(
            f"the model has the classes {list(model.classes)}, but the stream has {list(classes)}; "
            "leave out the model, or give its classes with --classes"
        )
    order = sorted(TRACKERS, key=lambda name: (name != "none", name == Settings.tracker))
    methods = {name: Method(name, replace(settings, tracker=name)) for name in order}
    return Comparison(list(methods.values()), methods[settings.tracker], model, classes, traced=traced)


def compare_learners(settings: Settings, classes: Sequence[str], traced: bool) -> Comparison:
    """Every learner, or the paper's strawman and the chosen one, each with and without tracking."""
    if classes and settings.positive not in (None, *classes):
        raise PriorflowError(f"--positive {settings.positive!r} is not among the stream's classes {list(classes)}")
    chosen = settings.learner or LEARNERS[0]
    learners = dict.fromkeys(["strawman", chosen] if settings.learner else [*LEARNERS[1:], chosen])
    methods = [
        Method(
            learner if tracker == "none" else f"{learner} + tracking",
            replace(settings, learner=learner, tracker=tracker),
        )
        for learner in learners
        for tracker in dict.fromkeys(["none", settings.tracker])
    ]
    return Comparison(methods, methods[-1], None, daily=True, traced=traced)


def compare_on_file(settings: Settings, model: Model, late: LateLabels, traced: bool) -> Comparison:
    """The steps that a user could take, each adding to the one before."""
    unlabelled = replace(settings, learner=None)
    methods = [Method(CALIBRATED, replace(unlabelled, tracker="none")), Method(TRACKED, unlabelled)]
    if late.share:
        methods.append(Method(f"tracked, {100 * late.share:g}% late labels", settings, late))
    return Comparison(methods, methods[1], model, traced=traced)


def fit(examples: Events, kind: str | None) -> Model:
    if kind and len(examples) and examples.layouts[0] is not None:
        raise PriorflowError("the examples carry scores, so there is nothing to train; leave out --classifier")
    return fit_model(examples, kind or "logistic")


def fit_on_first_rows(stream: Iterable[Rows], size: int | None, kind: str | None) -> tuple[Model, int, Iterator[Rows]]:
    """Fit a model on `size` rows; unset, on a share of them up to a limit. Return it, that count and the other rows."""
    pieces, head, count = iter(stream), [], 0
    while count <= (size or MAX_HOLDOUT / HOLDOUT_SHARE) and (rows := next(pieces, None)) is not None:
        head.append(rows)
        count += len(rows)
    size = size or min(MAX_HOLDOUT, int(count * HOLDOUT_SHARE))
    if size < 2:
        raise PriorflowError(f"the file has {count} rows, too few to make a model from and then test it")
    if size >= count:
        raise PriorflowError(f"a holdout of {size:,} rows leaves none of the file's {count:,} to test on")
    examples, rest, wanted = [], [], size
    for rows in head:
        holdout = rows.cut(0, wanted)
        if wanted and (
            refused := [line for line in rows.refused if not len(holdout) or line < holdout.events.rows[-1]]
        ):
            raise PriorflowError(f"line {min(refused)}: {rows.refused[min(refused)]}")
        examples.append(holdout.examples(np.arange(len(holdout))))
        rest.append(replace(rows.cut(wanted), refused=rows.refused))
        wanted -= len(holdout)
    try:
        holdout_examples = Events.joined(examples)
        return fit(holdout_examples.where(holdout_examples.labelled), kind), size, itertools.chain(rest, pieces)
    except BadExample:
        raise
    except PriorflowError as error:
        raise PriorflowError(
            f"no model can be made from the first {size:,} rows: {error}. "
            "Check --label-field, take more rows with --holdout-size, or give --model"
        ) from None
