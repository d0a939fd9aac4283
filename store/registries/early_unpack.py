"""Unpack large downloaded packages early, while their recipe's dependencies are being built."""

import contextlib
import os
import shutil
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from derivations.derivation import Step
from derivations.errors import Error
from derivations.recipes.lockfile import Pin
from store.context import Context
from store.objects.layers import Layer, layers_directory
from store.registries.step_downloads import downloads_of
from store.registries.unpack_workers import Workers, archive_of, layer_key

# A smaller package is unpacked in about the time that a process takes to start.
_WORTH_IT = 4 << 20
# What a package is taken to grow to, as a multiple of its size.
_GROWTH = 10


def needed_downloads(context: Context, step: Step) -> list[Callable[[], str]]:
    """Return `downloads_of(step)`, but for a pin that has a layer, a function that returns ''."""
    calls = downloads_of(context, step)
    for number, pin in enumerate(step.pins, len(calls) - len(step.pins)):
        if os.path.exists(f"{layers_directory(context.store)}/{layer_key(step, pin)}"):
            calls[number] = lambda: ""
    return calls


class EarlyUnpacker:
    """Unpacks large packages into `directory` in the background, one at a time.

    It skips a package that would leave less than `reserved_bytes` of the disk free.
    """

    def __init__(self, directory: str, reserved_bytes: int) -> None:
        self._directory, self._reserved = directory, reserved_bytes
        # The builds use these too, so that each process is started once in a command.
        self.workers = Workers()
        self._thread = ThreadPoolExecutor(1)
        self._offered: dict[tuple[Step, Pin], Future[Layer | None] | None] = {}

    def offer(self, step: Step, pin: Pin, download: Future[str]) -> None:
        """Queue the package `pin` for unpacking if `download` is done. Repeated calls are safe."""
        if (step, pin) in self._offered or not download.done() or download.exception():
            return
        self._offered[step, pin] = None
        if (file := download.result()) and os.path.getsize(file) >= _WORTH_IT:
            self._offered[step, pin] = self._thread.submit(self._unpack, step, pin, file)

    def take(self, step: Step, pin: Pin, directory: str) -> Layer | None:
        """Move the unpacked package to `directory`. None means that the caller must unpack it."""
        if future := self._offered.pop((step, pin), None):
            future.cancel()
            with contextlib.suppress(CancelledError, Error, OSError):
                if layer := future.result():
                    os.rename(self._place(step, pin), directory)
                    return layer
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.workers.close()

    def _unpack(self, step: Step, pin: Pin, file: str) -> Layer | None:
        if shutil.disk_usage(self._directory).free < self._reserved + _GROWTH * os.path.getsize(
            file
        ):
            return None
        return self.workers.unpack(archive_of(step, pin, file), self._place(step, pin))

    def _place(self, step: Step, pin: Pin) -> str:
        return f"{self._directory}/{step.id}-{step.pins.index(pin)}"
