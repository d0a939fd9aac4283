"""Unpack large packages while the recipes below their import are still being made."""

import contextlib
import os
import shutil
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from derivations.derivation import Step
from derivations.errors import Error
from derivations.recipes.lockfile import Pin
from store.imports.package import Unpacked
from store.imports.worker import Workers, archive_of

# A smaller package is unpacked in about the time that a process takes to start.
_WORTH_IT = 4 << 20
# What a package is taken to grow to, as a multiple of its size.
_GROWTH = 10


class Ahead:
    """One package at a time, in `folder`, and never into the `spare` bytes that builds need."""

    def __init__(self, folder: str, spare: int) -> None:
        self._folder, self._spare = folder, spare
        self._workers = Workers()
        self._thread = ThreadPoolExecutor(1)
        self._offered: dict[tuple[Step, Pin], Future[Unpacked | None] | None] = {}

    def offer(self, step: Step, pin: Pin, download: Future[str]) -> None:
        """Queue the package once `download` has brought it. It may be offered many times."""
        if (step, pin) in self._offered or not download.done() or download.exception():
            return
        self._offered[step, pin] = None
        if os.path.getsize(file := download.result()) >= _WORTH_IT:
            self._offered[step, pin] = self._thread.submit(self._unpack, step, pin, file)

    def take(self, step: Step, pin: Pin, folder: str) -> Unpacked | None:
        """Move the package to `folder`. After None, the caller unpacks it and meets any error."""
        if future := self._offered.pop((step, pin), None):
            future.cancel()
            with contextlib.suppress(CancelledError, Error, OSError):
                if package := future.result():
                    os.rename(self._place(step, pin), folder)
                    return package
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._workers.close()

    def _unpack(self, step: Step, pin: Pin, file: str) -> Unpacked | None:
        if shutil.disk_usage(self._folder).free < self._spare + _GROWTH * os.path.getsize(file):
            return None
        return self._workers.unpack(archive_of(step, pin, file), self._place(step, pin))

    def _place(self, step: Step, pin: Pin) -> str:
        return f"{self._folder}/{step.id}-{step.pins.index(pin)}"
