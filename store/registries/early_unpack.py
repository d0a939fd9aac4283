"""Unpack large downloaded packages early, while their recipe's dependencies are being built."""

import contextlib
import os
import shutil
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from derivations.derivation import Step
from derivations.errors import Error
from derivations.recipes.lockfile import Pin
from store.registries.installation import Unpacked
from store.registries.unpack_workers import Workers, archive_of

# A smaller package is unpacked in about the time that a process takes to start.
_WORTH_IT = 4 << 20
# What a package is taken to grow to, as a multiple of its size.
_GROWTH = 10


class EarlyUnpacker:
    """Unpacks large packages into `directory` in the background, one at a time.

    It skips a package that would leave less than `reserved_bytes` of the disk free.
    """

    def __init__(self, directory: str, reserved_bytes: int) -> None:
        self._directory, self._reserved = directory, reserved_bytes
        self._workers = Workers()
        self._thread = ThreadPoolExecutor(1)
        self._offered: dict[tuple[Step, Pin], Future[Unpacked | None] | None] = {}

    def offer(self, step: Step, pin: Pin, download: Future[str]) -> None:
        """Queue the package `pin` for unpacking if `download` is done. Repeated calls are safe."""
        if (step, pin) in self._offered or not download.done() or download.exception():
            return
        self._offered[step, pin] = None
        if os.path.getsize(file := download.result()) >= _WORTH_IT:
            self._offered[step, pin] = self._thread.submit(self._unpack, step, pin, file)

    def take(self, step: Step, pin: Pin, directory: str) -> Unpacked | None:
        """Move the unpacked package to `directory`. None means that the caller must unpack it."""
        if future := self._offered.pop((step, pin), None):
            future.cancel()
            with contextlib.suppress(CancelledError, Error, OSError):
                if package := future.result():
                    os.rename(self._place(step, pin), directory)
                    return package
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._workers.close()

    def _unpack(self, step: Step, pin: Pin, file: str) -> Unpacked | None:
        if shutil.disk_usage(self._directory).free < self._reserved + _GROWTH * os.path.getsize(
            file
        ):
            return None
        return self._workers.unpack(archive_of(step, pin, file), self._place(step, pin))

    def _place(self, step: Step, pin: Pin) -> str:
        return f"{self._directory}/{step.id}-{step.pins.index(pin)}"
