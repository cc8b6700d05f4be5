"""Which day a stream is in, when some of its messages carry wrong or old dates."""

import math

import msgspec

SECONDS_PER_DAY = 86_400
NEAR = 7  # days ahead that one message may move the clock
LEAP_VOTES = 3  # messages in a row that move it further
REWIND_VOTES = 32  # unlabelled events in a row, each near the one before, that move it back


class Clock(msgspec.Struct):
    """Follows the stream's UTC day. One stray date cannot move it far, and it recovers when many do."""

    day: int | None = None
    support: int = 0  # counts up to REWIND_VOTES. A young clock, which may have begun on a stray, turns back sooner
    ahead: tuple[int, ...] = ()  # the days of the current run of messages from far ahead
    behind: tuple[int, ...] = ()  # and of the run from earlier days

    def advance(self, time: float) -> bool:
        """Hear one message's time, and return whether the day changed."""
        if math.isnan(time):
            return False
        day, before = day_of(time), self.day
        if before is None or 0 <= day - before <= NEAR:
            self._move_to(day)
        elif day > before:
            self.ahead, self.behind = (*self.ahead, day), ()
            if len(self.ahead) == LEAP_VOTES:
                self._move_to(sorted(self.ahead)[LEAP_VOTES // 2])
        elif self.behind and abs(day - self.behind[-1]) > NEAR:  # disorder, not a stream that has gone back
            self._move_to(before)
        else:
            self.ahead, self.behind = (), (*self.behind, day)
            if len(self.behind) >= max(LEAP_VOTES, self.support):
                self._move_to(day)
        return self.day != before

    def forgive_late_label(self) -> None:
        """The latest message was a label. Labels are often late, so they turn back only a young clock."""
        if self.support == REWIND_VOTES:
            self.behind = self.behind[:-1]

    def _move_to(self, day: int) -> None:
        self.day, self.ahead, self.behind = day, (), ()
        if self.support < REWIND_VOTES:
            self.support += 1


def day_of(time: float | None) -> int:
    return int((time or 0) // SECONDS_PER_DAY)
