"""The default learner."""

from collections.abc import Sequence

from pipeline.daily.days import Sample
from pipeline.daily.linear import LinearClassifier
from pipeline.daily.paper import fit_paper
from pipeline.priors.calibration import Calibration


def fit_adaptive(samples: Sequence[Sample]) -> tuple[LinearClassifier, Calibration]:
    return fit_paper(samples)
