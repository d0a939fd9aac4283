"""Add, replace and remove the files of a published directory, each in one atomic step."""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator

from store.base import disk
from store.base.detect_directory_kind import AREA_RECORD
from store.objects.manifest import GENERATED
from store.objects.published_area import CATALOG, LOCK_FILE, WORK, leftovers


class Editor:
    """Changes the published `directory` by atomic renames. The caller must be its only writer.

    Names are relative to `directory`. If `durable`, each change is synced to disk before the next.
    """

    def __init__(self, directory: str, durable: bool) -> None:
        self.directory = directory
        self.written: list[str] = []
        self._durable = durable
        os.makedirs(f"{directory}/{WORK}", exist_ok=True)
        for leftover in leftovers(directory):
            disk.remove_tree(leftover)

    def put(self, name: str, make: Callable[[str], None]) -> None:
        """Have `make(location)` create a directory, file or link, and rename that to `name`."""
        target = f"{self.directory}/{name}"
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
            # It gets the real time: with a fixed one, rsync would skip a change of equal size.
            with open(location, "xb") as file:
                file.write(data)
            os.chmod(location, mode)

        self.put(name, make)

    def remove(self, name: str) -> None:
        """Remove the file or tree `name`, and the parent directories that this leaves empty."""
        target = f"{self.directory}/{name}"
        with self._staging() as staged:
            try:
                os.rename(target, staged)
                if self._durable:
                    disk.sync_directory(os.path.dirname(target))
            except FileNotFoundError:
                pass
            except OSError as error:
                # CVMFS cannot rename a published directory. Its transaction makes this atomic.
                if error.errno not in (errno.EXDEV, errno.ENOSPC, errno.EDQUOT):
                    raise
                disk.remove_tree(target)
        while name := os.path.dirname(name):
            with contextlib.suppress(OSError):
                os.rmdir(f"{self.directory}/{name}")

    def remove_area(self) -> None:
        """Remove our metadata from the published directory, and the directory too if then empty."""
        if set(os.listdir(self.directory)) == {GENERATED, CATALOG}:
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
                remove(f"{self.directory}/{name}")
            except OSError as error:
                if name == AREA_RECORD and error.errno != errno.ENOENT:
                    raise

    @contextlib.contextmanager
    def _staging(self) -> Iterator[str]:
        staged = f"{self.directory}/{WORK}/{os.urandom(8).hex()}"
        try:
            yield staged
        finally:
            disk.remove_tree(staged)
