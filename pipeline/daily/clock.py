"""Which day a stream is in, when some of its messages carry wrong or old dates."""

import math

import msgspec

SECONDS_PER_DAY = 86_400
NEAR = 7  # days ahead that one message may move the clock
LEAP_VOTES = 3  # messages in a row that move it further
REWIND_VOTES = 32  # unlabelled events in a row that move it back


class Clock(msgspec.Struct):
    """Follows the stream's UTC day. One stray date cannot move it far, and it recovers when many do."""

    day: int | None = None
    support: int = 0  # messages that have agreed with it since it last leapt, up to REWIND_VOTES
    ahead: tuple[int, ...] = ()  # the days of the current run of messages from far ahead
    behind: int = 0  # the length of the current run of messages from earlier days

    def advance(self, time: float) -> bool:
        """Hear one message's time, and return whether the day changed."""
        if math.isnan(time):
            return False
        day, before = day_of(time), self.day
        if before is None or 0 <= day - before <= NEAR:
            self.day, self.support, self.ahead, self.behind = day, min(self.support + 1, REWIND_VOTES), (), 0
        elif day > before:
            self.ahead = (*self.ahead, day)
            if len(self.ahead) == LEAP_VOTES:
                self._leap(sorted(self.ahead)[LEAP_VOTES // 2])
        else:
            self.ahead, self.behind = (), self.behind + 1
            if self.behind >= max(LEAP_VOTES, self.support):
                self._leap(day)
        return self.day != before

    def excuse(self) -> None:
        """The latest message was a label. Labels are often late, so they cannot turn back a well-supported clock."""
        if self.behind and self.support == REWIND_VOTES:
            self.behind -= 1

    def _leap(self, day: int) -> None:
        self.day, self.support, self.ahead, self.behind = day, LEAP_VOTES, (), 0


def day_of(time: float) -> int:
    return int(time // SECONDS_PER_DAY)
