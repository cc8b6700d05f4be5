"""Making a model from labelled examples."""

from collections.abc import Iterable

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.scoring import input_of, score
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.messages.wire import Message, class_names
from priorflow.pipeline.priors.calibration import fit_calibration
lazy from priorflow.pipeline.learning.classifiers.interface import Classifier, fit_classifier


class BadExample(PriorflowError):
    def __init__(self, position: int, cause: PriorflowError) -> None:
        super().__init__(f"example {position + 1}: {cause}")
        self.position, self.cause = position, cause


def fit_model(messages: Iterable[Message], kind: str = "logistic", classifier: Classifier | None = None) -> Model:
    """Calibrate the given classifier, or the scores that the examples carry; failing both, train a classifier."""
    examples = [message for message in messages if message.label is not None]
    labels = [str(example.label) for example in examples]
    if len(set(labels)) < 2:
        found = f"only the class {labels[0]!r}" if labels else "no labels"
        raise PriorflowError(f"the examples have {found}; a model needs labelled examples of two or more classes")

    if classifier is None and examples[0].scores is None:
        class_names(list(set(labels)))  # refuses too many before any training
        classifier, calibration = fit_classifier(list(map(input_of, examples)), labels, kind)
        return Model.of(classifier.classes, calibration, classifier)

    spellings = dict.fromkeys(name for example in examples for name in example.scores_by_name)
    classes = classifier.classes if classifier else tuple(dict.fromkeys(class_names([name])[0] for name in spellings))
    if set(class_names(classes)).isdisjoint(labels):
        raise PriorflowError(
            f"the labels, such as {labels[0]!r}, match none of the scores' classes {list(classes)[:10]}; "
            "name the scores with --classes, in their order"
        )
    scored, problems = score(examples, classes, classifier)
    if problems:
        raise BadExample(*min(problems.items()))
    return Model.of(classes, fit_calibration(scored.scores, scored.labels), classifier)
