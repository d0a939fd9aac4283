"""The ways in which an area is changed. Each takes effect whole or not at all."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from store.base import disk
from store.base.directory_kinds import AREA_RECORD
from store.objects.area import CATALOG, LOCK_FILE, WORK, leftovers
from store.objects.manifest import GENERATED


class Editor:
    """Names are relative to the area. Whoever has one must be the area's only writer.

    If it is `durable`, each change is on disk before the next, even across a power cut.
    """

    def __init__(self, folder: str, durable: bool) -> None:
        self.folder = folder
        self.written: list[str] = []
        self._durable = durable
        os.makedirs(f"{folder}/{WORK}", exist_ok=True)
        for leftover in leftovers(folder):
            disk.remove_tree(leftover)

    def put(self, name: str, make: Callable[[str], None]) -> None:
        """`make(location)` creates a directory, file or link. The last two replace an old one."""
        target = f"{self.folder}/{name}"
        with self._staging() as staged:
            make(staged)
            if self._durable:
                disk.commit(staged, target)
            else:
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(staged, target)
        self.written.append(name)

    def put_file(self, name: str, data: bytes, mode: int = 0o444) -> None:
        def make(location: str) -> None:
            # Not our fixed time: rsync would pass over a changed file that has kept its size.
            with open(location, "xb") as file:
                file.write(data)
            os.chmod(location, mode)

        self.put(name, make)

    def remove(self, name: str) -> None:
        """Also removes the directories that this leaves empty."""
        target = f"{self.folder}/{name}"
        with self._staging() as staged:
            try:
                os.rename(target, staged)
                if self._durable:
                    disk.sync_directory(os.path.dirname(target))
            except FileNotFoundError:
                pass
            except OSError as error:
                # CVMFS cannot rename a published directory, and has its transaction instead.
                if error.errno not in (errno.EXDEV, errno.ENOSPC, errno.EDQUOT):
                    raise
                disk.remove_tree(target)
        while name := os.path.dirname(name):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self.folder}/{name}")

    def remove_area(self) -> None:
        """Remove our own records, and then the directory unless it holds something else."""
        folder = self.folder
        if set(os.listdir(folder)) == {GENERATED, CATALOG}:
            self.remove(CATALOG)
        # The next writer may come as soon as the lock's file has gone, so only rmdir follows it.
        for remove, name in (
            (os.rmdir, WORK),
            (os.unlink, AREA_RECORD),
            (os.unlink, LOCK_FILE),
            (os.rmdir, GENERATED),
            (os.rmdir, ""),
        ):
            try:
                remove(f"{folder}/{name}")
            except OSError as error:
                if name == AREA_RECORD and error.errno != errno.ENOENT:
                    raise

    @contextlib.contextmanager
    def _staging(self) -> Iterator[str]:
        staged = f"{self.folder}/{WORK}/{os.urandom(8).hex()}"
        try:
            yield staged
        finally:
            if os.path.lexists(staged):
                disk.remove_tree(staged)
