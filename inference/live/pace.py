"""Keeping to a recording's clock, and what a source that does so yields."""

import time
from collections.abc import Callable
from typing import NamedTuple

from inference.video.scaling import Picture


class LiveSample(NamedTuple):
    second: int  # a second that no sample names was dropped
    picture: Picture | None  # for the encoder; None where the source has none
    for_own_encoder: Picture | None = None  # the same frame, at that encoder's size


class Pace:
    """Starts when it is first asked. At a speed of 0 it neither waits nor drops."""

    def __init__(
        self,
        speed: float = 1.0,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._speed, self._now, self._sleep = speed, now, sleep
        self._started: float | None = None

    def next_second(self, earliest: int) -> int:
        """Waits for that second to come. If later ones have come already, the latest of them."""
        if not self._speed:
            return earliest
        if self._started is None:
            self._started = self._now()
        played_s = (self._now() - self._started) * self._speed
        if played_s < earliest:
            self._sleep((earliest - played_s) / self._speed)
        return max(earliest, int(played_s))
