"""What all of an engine's streams have in common."""

from priorflow.pipeline.engine.model import Model
from priorflow.pipeline.engine.predictor import Predictor
from priorflow.pipeline.engine.scoring import Naming
from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.labels.matching import Rules
from priorflow.pipeline.settings import Settings


class Setup:
    def __init__(
        self, settings: Settings, model: Model | None = None, classes: tuple[str, ...] = (), publishes: bool = True
    ) -> None:
        """`classes` names scores that come as a list or as one probability. `publishes` is as for a Summariser."""
        if settings.objective == "f1" and settings.positive is None:
            raise PriorflowError("--objective f1 needs the class whose F1 counts, as --positive CLASS")
        if settings.unlabelled and not settings.label_wait:
            raise PriorflowError("--unlabelled needs to know when silence is final; give --label-wait, such as 30d")
        if model and settings.positive not in (None, *model.classes) and not (model.classifier and settings.learner):
            raise PriorflowError(
                f"--positive {settings.positive!r} is not among the model's classes {list(model.classes)}"
            )
        self.settings, self.publishes = settings, publishes
        self.given = Predictor(settings, model) if model else None
        self.classifies = bool(model and model.classifier)
        # The order in which a training prior was typed says nothing about the order of unnamed scores.
        self.naming = Naming(classes, model.classes if model and model.calibration.fitted else ())
        self.join_rules = None
        if settings.label_wait:
            self.join_rules = Rules(settings.label_wait, settings.unlabelled, self.classifies, self._accepts)
        if settings.unlabelled and not self._accepts(True, settings.unlabelled):
            classes = self.given.model.classes if self.given else classes
            raise PriorflowError(f"--unlabelled {settings.unlabelled!r} is not among the classes {list(classes)}")

    def learns(self, brings_scores: bool) -> bool:
        """Whether such a stream is learnt daily. A given classifier serves alone unless a learner is named."""
        return bool(self.settings.learner) if self.classifies else not brings_scores

    def _accepts(self, brings_scores: bool, label: str) -> bool:
        classes = self.given.model.classes if self.given else self.naming.given
        return self.learns(brings_scores) or not classes or label in classes
