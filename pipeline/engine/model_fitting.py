"""Making a model from labelled examples."""

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.scoring import Naming, Scorer, required_input, score, unknown_labels
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.events import Events
from priorflow.pipeline.messages.spelling import class_names
from priorflow.pipeline.priors.calibration import fit_calibration
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier, fit_classifier


class BadExample(PriorflowError):
    """Names the example by its row, which is taken for a line of a file."""


def fit_model(events: Events, kind: str = "logistic", classifier: Classifier | None = None) -> Model:
    """Calibrate the given classifier, or the scores that the examples carry; failing both, train a classifier."""
    examples = events.where(events.labelled)
    labels = list(map(str, examples.labels.tolist()))
    if len(set(labels)) < 2:
        found = f"only the class {labels[0]!r}" if labels else "no labels"
        raise PriorflowError(f"the examples have {found}; a model needs labelled examples of two or more classes")

    if classifier is None and examples.layouts[0] is None:
        class_names(list(set(labels)))  # refuses too many before any training
        classifier, calibration = fit_classifier(list(map(required_input, examples.inputs)), labels, kind)
        return Model.of(classifier.classes, calibration, classifier)

    naming = Naming()
    spellings = dict.fromkeys([*naming(layout) for layout in dict.fromkeys(examples.layouts.tolist())])
    classes = classifier.classes if classifier else tuple(dict.fromkeys(class_names([name])[0] for name in spellings))
    if set(class_names(classes)).isdisjoint(labels):
        raise PriorflowError(
            f"the labels, such as {labels[0]!r}, match none of the scores' classes {list(classes)[:10]}; "
            "name the scores with --classes, in their order"
        )
    scores, columns, problems = score(examples, Scorer(classes, classifier), naming)
    if problems := unknown_labels(examples, classes) | problems:
        raise BadExample(f"line {examples.rows[min(problems)]}: {problems[min(problems)]}")
    return Model.of(classes, fit_calibration(scores, columns), classifier)


def point_away_from_labels(examples: Events, model: Model) -> bool:
    """Whether classes score lower on their own examples than on the others, as when their names are swapped."""
    scores, labels, _ = score(examples, Scorer(model.classes), Naming())
    gaps = (scores[labels == k, k].mean() - scores[labels != k, k].mean() for k in set(labels.tolist()))
    return bool(sum(gaps) < 0)
