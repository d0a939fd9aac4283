"""Unpack the packages of large imports early, while their recipe's dependencies are being built."""

import contextlib
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from derivations.derivation import Step
from derivations.errors import Error
from derivations.recipes.lockfile import Pin
from store.context import Context
from store.objects.reusable_unpacked_layers import Layer, layers_directory
from store.registries.download_build_inputs import downloads_of
from store.registries.unpack_workers import Archive, Workers, archive_of, layer_key

# A smaller import is unpacked in about the time that a process takes to start.
_WORTH_IT = 4 << 20
# What a package is taken to grow to, as a multiple of its size.
_GROWTH = 10


def needed_downloads(context: Context, step: Step) -> list[Callable[[], str]]:
    """Return `downloads_of(step)`, but for a pin that has a layer, a function that returns ''."""
    if step.derivation.relinked:
        return []
    calls = downloads_of(context, step)
    for number, pin in enumerate(step.pins, len(calls) - len(step.pins)):
        if os.path.exists(f"{layers_directory(context.store)}/{layer_key(step, pin)}"):
            calls[number] = lambda: ""
    return calls


class EarlyUnpacker:
    """Unpacks the packages of large imports into `directory` in the background, one at a time.

    It skips a package that would leave less than `reserved_bytes` of the disk free.
    """

    def __init__(self, directory: str, reserved_bytes: int) -> None:
        self._directory, self._reserved = directory, reserved_bytes
        # The builds use these too, so that each process is started once in a command.
        self.workers = Workers()
        self._thread = ThreadPoolExecutor(1)
        # By the key of the layer, since a build is not told which step it is.
        self._offered: dict[str, Future[tuple[Layer, str] | None]] = {}
        self._seen: set[tuple[Step, Pin]] = set()
        # How much each import has downloaded, and its packages that wait until that is enough.
        self._sizes: Counter[Step] = Counter()
        self._held: dict[Step, dict[str, Archive]] = defaultdict(dict)

    def offer(self, step: Step, pin: Pin, download: Future[str]) -> None:
        """Queue the package `pin` for unpacking if `download` is done. Repeated calls are safe."""
        if (step, pin) in self._seen or not download.done() or download.exception():
            return
        self._seen.add((step, pin))
        if file := download.result():
            self._sizes[step] += os.path.getsize(file)
            self._held[step][layer_key(step, pin)] = archive_of(step, pin, file)
        if self._sizes[step] >= _WORTH_IT:
            for key, archive in self._held.pop(step, {}).items():
                if key not in self._offered:
                    directory = f"{self._directory}/{key}-{len(self._seen)}"
                    self._offered[key] = self._thread.submit(self._unpack, archive, directory)

    def take(self, key: str, directory: str) -> Layer | None:
        """Move the files of the layer `key` to `directory`. With None, the caller must unpack."""
        if future := self._offered.pop(key, None):
            future.cancel()
            with contextlib.suppress(CancelledError, Error, OSError):
                if unpacked := future.result():
                    os.rename(unpacked[1], directory)
                    return unpacked[0]
        return None

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self.workers.close()

    def _unpack(self, archive: Archive, directory: str) -> tuple[Layer, str] | None:
        needed = self._reserved + _GROWTH * os.path.getsize(archive.file)
        if shutil.disk_usage(self._directory).free < needed:
            return None
        return self.workers.unpack(archive, directory), directory
