"""What a summariser is given."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from priorflow.pipeline.arrays import Floats, Ints
from priorflow.pipeline.priors.calibration import Calibration


class Rows(NamedTuple):
    """Consecutive rows of a stream, as C-contiguous arrays."""

    times: Floats  # of the event, also on a labelled row; NaN if unknown
    labels: Ints  # -1 an event; k a label; -2 - k its retraction; k = classes is one that the model lacks
    scores: Floats
    probabilities: Floats
    chosen: Ints
    unadjusted: Ints
    priors: Floats  # those applied in `probabilities`; not read for a label that is `served`
    served: NDArray[np.bool]  # read for labels only: whether the row holds what its event was served


class Model(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def calibration(self) -> Calibration: ...
