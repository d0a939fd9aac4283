"""Unpack packages in processes: threads would spend half their time on the interpreter's lock."""

import contextlib
import importlib
import os
import pickle
import select
import subprocess
import sys
import threading

from derivations.errors import Error
from derivations.platforms import Platform
from store.errors import StoreError
from store.imports.package import Unpacked

_UNPACKERS = {
    "conda": ("conda", "unpack_conda"),
    "debian": ("debian", "unpack_debian"),
    "pypi": ("wheels", "unpack_wheel"),
}


def unpack(registry: str, file: str, folder: str, label: str, platform: Platform) -> Unpacked:
    """Create `folder` with what the package `file` adds to a prefix."""
    module, name = _UNPACKERS[registry]
    function = getattr(importlib.import_module(f"store.imports.{module}"), name)
    package: Unpacked = function(file, folder, label, platform)
    return package


class Workers:
    """As many processes as there are calls at once."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[bytes]] = []
        self._all = contextlib.ExitStack()

    def unpack(self, *arguments: object) -> Unpacked:
        """Takes, returns and raises what `unpack` does."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = self._all.enter_context(_start())
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.write(pickle.dumps(arguments))
            worker.stdin.flush()
            result = pickle.load(worker.stdout)
        except (EOFError, BrokenPipeError):
            problem = f"the process that unpacked {arguments[3]} ended with status {worker.wait()}"
            raise StoreError("unpack", problem, "check the free memory, then retry") from None
        self._idle.append(worker)
        if not isinstance(result, Unpacked):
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
    """Even in the middle of a package, as the next command clears a dead one's directories."""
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
