"""Unpack packages in processes: threads would spend half their time on the interpreter's lock."""

import contextlib
import os
import pickle
import select
import subprocess
import sys
import threading
from typing import NamedTuple

import msgspec

from derivations import canonical
from derivations.derivation import Step
from derivations.errors import Error
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from store.errors import StoreError
from store.objects.file_digest_cache import ScannedFiles, finish_and_list
from store.objects.reusable_unpacked_layers import Layer
from store.registries.interface import registry_named


class Archive(NamedTuple):
    """A downloaded registry package, with all that another process needs to unpack it."""

    registry: str
    file: str
    label: str
    platform: Platform


def archive_of(step: Step, pin: Pin, file: str) -> Archive:
    assert step.recipe.imports
    label = pin.file.rpartition("/")[2]
    return Archive(step.recipe.imports.registry, file, label, step.derivation.platform)


def layer_key(step: Step, pin: Pin) -> str:
    """Return the name of the layer of `pin`: a digest of all that `unpack` is given for it."""
    return canonical.digest("layer", msgspec.to_builtins(archive_of(step, pin, pin.sha256.lower())))


def unpack(archive: Archive, directory: str) -> Layer:
    """Create `directory` with what the package adds to a prefix. The notes are an `Unpacked`."""
    registry, scanned = registry_named(archive.registry), ScannedFiles()
    package = registry.unpack(archive.file, directory, archive.label, archive.platform, scanned)
    return Layer(finish_and_list(directory, scanned), msgspec.to_builtins(package))


class Workers:
    """A pool of unpacking processes. It starts another whenever all of them are busy."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all = contextlib.ExitStack()
        self.has_started = False

    def unpack(self, archive: Archive, directory: str) -> Layer:
        """Unpack `archive` into the new `directory` in a worker process, and raise its errors."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._all.enter_context(_start())
            self.has_started = True
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(pickle.dumps((archive, directory)))
            worker.stdin.flush()
            result = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            problem = f"the process that unpacked {archive.label} ended with status {worker.wait()}"
            raise StoreError("unpack", problem, "check the free memory, then retry") from None
        self._idle.append(worker)
        if not isinstance(result, Layer):
            raise result
        return result

    def close(self) -> None:
        self._all.close()


def _start() -> "subprocess.Popen[bytes]":
    # In a session of its own, Ctrl-C reaches only us.
    top = os.path.abspath(f"{__file__}/../../..")
    return subprocess.Popen(
        [sys.executable, "-Pm", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([top, *filter(None, sys.path)])},
        start_new_session=True,
    )


def _end_with_parent() -> None:
    """Exit as soon as the parent is gone, since the next command deletes the parent's files."""
    poll = select.poll()
    poll.register(sys.stdin, select.POLLHUP)
    poll.poll()
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError):
        while request := pickle.load(sys.stdin.buffer):
            try:
                reply: object = unpack(*request)
            except (Error, OSError) as error:
                reply = error
            sys.stdout.buffer.write(pickle.dumps(reply))
            sys.stdout.buffer.flush()
