"""Look at a running sandbox: its progress, its limits, and whether it should stop."""

import math
import os
import time

from derivations.derivation import Step
from sandbox.spec import Usage
from store.base.units import parse_duration, time_text
from store.context import Context
from store.schedule.resources_of_running_build import Lease
from store.schedule.time_left import TimeLeft
from store.stage.build_log import progress_in, stopped


class Watch:
    """Reports the progress of a running command, and stops it when it passes a limit.

    Call it with each sample of the command's usage. Its output begins at byte `start` of the log.
    """

    def __init__(self, context: Context, step: Step, lease: Lease, what: str, start: int) -> None:
        self._lease = lease
        self._context = context
        self._step = step
        self._what = what
        self._log = context.store.log_file(step.path)
        self._start = self._size = start
        self._began = self._spoke = time.monotonic()
        self._progress = ""
        self._left = TimeLeft()

    def __call__(self, usage: Usage) -> None:
        self._context.stop_if_cancelled()
        now, build = time.monotonic(), self._step.recipe.build
        if (size := os.path.getsize(self._log)) != self._size:
            self._size, self._spoke = size, now
            if found := progress_in(self._log, self._start):
                self._progress = f" [{found[0]}]"
                self._left.add(now, usage.cpu_seconds, found[1])
        lease, seconds = self._lease, self._left.by_count(now)
        if (declared := lease.declared_cpu_seconds) and self._what == "build":
            seconds = self._left.by_work(now, usage.cpu_seconds, declared, lease.most_jobs)
        end = now + seconds if seconds else None
        lease.memory, lease.measured_end = usage.memory, end
        end = end or lease.expected_end
        if lease.evicted:
            self._stop("out-of-memory", f"was killed for memory: {lease.evicted}")
        if now - self._began > _seconds(build.time_limit):
            self._stop("time-limit", f"was stopped at its time-limit of {build.time_limit}")
        # Compiling bytecode prints nothing.
        if self._what != "bytecode" and now - self._spoke > _seconds(build.silence_limit):
            text = f"was stopped at its silence-limit, after {build.silence_limit} with no output"
            self._stop("silence-limit", text)
        left = f", about {time_text(end - now)} left" if end and end > now else ""
        so_far = self._progress or f", {time_text(now - self._began)} so far"
        self._context.reporter.update(self._step.name, f"{self._what}{so_far}{left}")

    def _stop(self, reason: str, text: str) -> None:
        raise stopped(self._step, self._what, reason, text, self._log, self._start)


def _seconds(limit: str) -> float:
    return parse_duration(limit) if limit else math.inf
