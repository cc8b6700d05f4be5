"""When to report and when to save. Both cost something per stream, so they come less often the more there are."""

import time

_QUIET_SECONDS = 2
_OVERDUE_SECONDS = 60


class Schedule:
    def __init__(self) -> None:
        self._worked_at = self._saved_at = time.monotonic()
        self._reported_at = 0.0

    @property
    def overdue(self) -> bool:
        """Whether a checkpoint must no longer be put off for trainings that keep falling due."""
        return time.monotonic() - self._saved_at > _OVERDUE_SECONDS

    def worked(self) -> None:
        self._worked_at = time.monotonic()

    def reported(self) -> None:
        self._reported_at = time.monotonic()

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    def report_due(self, streams: int) -> bool:
        return self._due(self._reported_at, min(max(streams / 200, 1), 30))

    def checkpoint_due(self, streams: int) -> bool:
        return self._due(self._saved_at, min(max(streams / 50, 5), _OVERDUE_SECONDS))

    def _due(self, last: float, interval: float) -> bool:
        now = time.monotonic()
        return now - last > (min(interval, _QUIET_SECONDS) if now - self._worked_at > _QUIET_SECONDS else interval)
