"""Guess how long a running build has left, from ninja's or make's count of its steps."""

from bisect import bisect_right
from typing import NamedTuple

# A count says little about the pace before it has moved this far.
_LEAST_PROGRESS = 0.02
# The pace is that of this last share of the processor time used.
_RECENT = 0.2
# A build that passes its declared time is taken to need this share more.
_OVERRUN = 0.15
# For about this long, a build is taken to keep all of its jobs busy.
_SETTLING_SECONDS = 60


class _Sample(NamedTuple):
    time: float
    cpu_seconds: float
    fraction: float


class TimeLeft:
    """Estimates the seconds that a command has left, from samples of its progress."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []

    def add(self, now: float, cpu_seconds: float, fraction: float) -> None:
        # A script may run ninja several times.
        if self._samples and fraction < self._samples[-1].fraction:
            self._samples.clear()
        if not self._samples or fraction > self._samples[-1].fraction:
            self._samples.append(_Sample(now, cpu_seconds, fraction))

    def by_count(self, now: float) -> float | None:
        """Estimate a build's seconds left, as if all its make or ninja steps took equally long.

        Returns None if it is too early to tell.
        """
        if not self._samples:
            return None
        first, last = self._samples[0], self._samples[-1]
        if (done := last.fraction - first.fraction) < _LEAST_PROGRESS:
            return None
        return (last.time - first.time) * (1 - last.fraction) / done - (now - last.time)

    def by_work(self, now: float, cpu_seconds: float, declared: float, jobs: int) -> float:
        """Estimate a build's seconds left from the processor time that its recipe has `declared`.

        It has used `cpu_seconds` so far. The steps of make or ninja can differ a hundredfold, so
        their count gains weight only near the end.
        """
        work = max(declared - cpu_seconds, _OVERRUN * cpu_seconds)
        if not self._samples:
            return work / jobs
        first, last = self._samples[0], self._samples[-1]
        recent = (1 - _RECENT) * last.cpu_seconds
        since = self._samples[
            max(0, bisect_right(self._samples, recent, key=lambda s: s.cpu_seconds) - 1)
        ]
        if last.fraction > since.fraction and last.cpu_seconds > since.cpu_seconds:
            pace = (last.cpu_seconds - since.cpu_seconds) / (last.fraction - since.fraction)
            weight = min(1, cpu_seconds / declared) * last.fraction**6
            work = work ** (1 - weight) * (pace * (1 - last.fraction)) ** weight
        used = max(0, cpu_seconds - first.cpu_seconds) + jobs * _SETTLING_SECONDS
        return work * (now - first.time + _SETTLING_SECONDS) / used
