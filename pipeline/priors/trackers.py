"""Choose a tracker by name."""

from priorflow.pipeline.errors import PriorflowError
from priorflow.pipeline.priors.adaptive.mixture import Adaptive
from priorflow.pipeline.priors.base import Estimate, Tracked, Tracker
from priorflow.pipeline.priors.baselines import BatchEM, ConfusionMatrix, TransferEM, Unadjusted
from priorflow.pipeline.priors.calibration import Calibration
from priorflow.pipeline.settings import TRACKERS, Settings

__all__ = ["Estimate", "Tracked", "Tracker", "make_tracker"]

TRANSFER_WINDOW = 8
BATCH_WINDOW = 256
MOST_WINDOW_SCORES = 1_000_000  # events times classes, in each stream's state


def make_tracker(settings: Settings, calibration: Calibration, positive: int | None = None) -> Tracker:
    """`positive` is the column of the class whose F1 counts, if that is the objective."""
    window, forgetting = settings.window, float(settings.forgetting)
    longest = MOST_WINDOW_SCORES // len(calibration.training_prior)
    if window is not None and not 1 <= window <= longest:
        raise PriorflowError(f"The window is {window}. Give a number of events from 1 to {longest:,}.")
    if not 0 < forgetting <= 1:
        raise PriorflowError(f"The forgetting factor is {forgetting}. Give a number above 0 and at most 1.")
    if settings.objective != "f1":
        positive = None
    if positive is not None and not 0 <= positive < len(calibration.training_prior):
        raise PriorflowError(f"The positive class is column {positive}, which the scores do not have.")
    match settings.tracker:
        case "adaptive":
            return Adaptive(calibration, positive)
        case "none":
            return Unadjusted(calibration, positive)
        case "oem":
            return TransferEM(calibration, positive, 1, forgetting)
        case "transfer":
            return TransferEM(calibration, positive, window or TRANSFER_WINDOW, forgetting)
        case "bem":
            return BatchEM(calibration, positive, window or BATCH_WINDOW)
        case "confusion":
            return ConfusionMatrix(calibration, positive, window or BATCH_WINDOW)
    raise PriorflowError(f"There is no tracker {settings.tracker!r}. Choose from {', '.join(TRACKERS)}.")
