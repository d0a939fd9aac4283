"""A process's own directory in the store: its unfinished work, and the paths that gc must keep."""

import contextlib
import os
import threading
from collections.abc import Iterator

from store.base.disk import is_own, read_bytes, remove_tree
from store.base.file_locks import locked, try_lock
from store.repeat_run.protect_paths_from_gc import has_process, keep_after_exec
from store.repeat_run.record import unrecorded


class Workspace:
    """One process's directory. It is locked while the process lives, so an unlocked one is dead."""

    @unrecorded()
    def __init__(self, state: str) -> None:
        self._gc_lock = gc_lock(state)
        self.directory = f"{state}/work/{os.urandom(8).hex()}"
        self.held: set[str] = set()
        self._mutex = threading.Lock()
        with locked(f"{state}/locks/work"):
            os.makedirs(self.directory)
            self._descriptor = os.open(self.directory, os.O_RDONLY)
            try_lock(self._descriptor)

    def scratch(self) -> str:
        directory = f"{self.directory}/{os.urandom(6).hex()}"
        os.mkdir(directory)
        return directory

    @unrecorded()
    def hold(self, path: str) -> None:
        """Keep gc from removing `path`, relative to the store's root, and its closure.

        Call this before looking for the path. If the path is then found, it stays.
        """
        with self._mutex:
            if path not in self.held:
                with (
                    locked(self._gc_lock, shared=True),
                    open(f"{self.directory}/held", "ab") as file,
                ):
                    file.write(os.fsencode(path) + b"\n")
                self.held.add(path)

    def keep_after_exec(self) -> None:
        """Keep our paths protected from gc after this process `exec`s another program."""
        self._descriptor = keep_after_exec(self.directory, self._descriptor)

    def close(self) -> None:
        try:
            remove_tree(self.directory)
        finally:
            os.close(self._descriptor)


def gc_lock(state: str) -> str:
    """Return the lock file that stops commands from taking paths into use while gc chooses."""
    return f"{state}/locks/gc"


def pool_lock(state: str) -> str:
    """Return the lock file that gc takes while it removes unused files from the shared pool."""
    return f"{state}/locks/pool"


@unrecorded()
def clear_leftovers(state: str) -> None:
    """Remove the directories that dead processes left in `state`, the store's `.store`."""
    with survey(state) as (_, dead):
        for directory in dead:
            remove_tree(directory)


@contextlib.contextmanager
def survey(state: str) -> Iterator[tuple[set[str], list[str]]]:
    """Yield the store paths that running commands use, and the directories of dead processes.

    `state` is the store's `.store`. Those directories stay locked during the block, so that only
    the caller removes them.
    """
    held: set[str] = set()
    dead: list[str] = []
    if not os.path.isdir(f"{state}/work"):
        yield held, dead
        return
    with contextlib.ExitStack() as descriptors:
        with locked(f"{state}/locks/work"):
            for name in os.listdir(f"{state}/work"):
                directory = f"{state}/work/{name}"
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
                    descriptors.callback(os.close, descriptor)
                    if not try_lock(descriptor) or has_process(directory):
                        held.update(map(os.fsdecode, read_bytes(f"{directory}/held").splitlines()))
                    elif is_own(directory):
                        dead.append(directory)
        yield held, dead
