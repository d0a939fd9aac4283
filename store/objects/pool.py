"""The pool: one hard link to each distinct file, named by its digest."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable

from blake3 import blake3

from derivations.tree import Entry
from store.base.disk import EPOCH, PARTIAL, SOURCE_DATE_EPOCH
from store.objects.manifest import damaged
from store.objects.path import StorePath
from store.objects.sites import mapped_back


def mode_of(entry: Entry) -> int:
    return 0o555 if entry.kind == "exec" else 0o444


def is_untouched(
    file: str, entry: Entry, times: Collection[int] = (EPOCH, SOURCE_DATE_EPOCH)
) -> bool:
    """Reads no content: an edit moves a file's time."""
    status = os.stat(file)
    found = (status.st_size, status.st_mode & 0o7777)
    return status.st_mtime in times and found == (entry.size, mode_of(entry))


class Pool:
    """It only saves space: each store path is whole without it."""

    def __init__(self, folder: str, spare: "Callable[[], Pool] | None" = None) -> None:
        """`spare` gives the pool that `original` writes to, if this one is read-only."""
        self.folder = folder
        self._spare = spare
        self._made: set[str] = set()

    def file_of(self, entry: Entry) -> str:
        # Hard links share a mode, so the same bytes with the execute bit are another file.
        return f"{self.folder}/{entry.value[:2]}/{entry.value}{'x' * (entry.kind == 'exec')}"

    def has(self, entry: Entry) -> bool:
        """An edited file does not count, nor one with version 1's time."""
        try:
            return is_untouched(self.file_of(entry), entry, [EPOCH])
        except FileNotFoundError:
            return False

    def adopt(self, file: str, entry: Entry) -> None:
        """Make `file`, a finished file with this content, one with the pool's copy."""
        pooled = self.file_of(entry)
        if (folder := os.path.dirname(pooled)) not in self._made:
            os.makedirs(folder, exist_ok=True)
            self._made.add(folder)
        # With too many links, none at all, or gc at work, `file` stays a copy of its own.
        with contextlib.suppress(OSError):
            try:
                os.link(file, pooled)
            except FileExistsError:
                source, target = (pooled, file) if self.has(entry) else (file, pooled)
                if not os.path.samefile(source, target):
                    # Beside `file`, where it goes with the workspace if we are killed.
                    spare = f"{os.path.dirname(file)}/{PARTIAL}{os.urandom(8).hex()}"
                    os.link(source, spare)
                    try:
                        os.replace(spare, target)
                    except OSError:
                        os.unlink(spare)

    def add(self, chunks: Iterable[bytes], entry: Entry, label: str) -> str:
        """Write content into the pool, unless it lacks the digest that `entry` gives."""
        pooled = self.file_of(entry)
        os.makedirs(os.path.dirname(pooled), exist_ok=True)
        spare = f"{os.path.dirname(pooled)}/{PARTIAL}{os.urandom(8).hex()}"
        digest = blake3()
        try:
            with open(spare, "xb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    file.write(chunk)
                file.flush()
                os.fsync(file.fileno())
            if digest.hexdigest() != entry.value:
                raise damaged(label, "it does not have the digest that its manifest gives")
            os.chmod(spare, mode_of(entry))
            os.utime(spare, (EPOCH, EPOCH))
            try:
                os.link(spare, pooled)
            except OSError:
                # Replacing a good copy would fail whoever is linking to it just now.
                if not self.has(entry):
                    os.replace(spare, pooled)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(spare)
        return pooled

    def original(self, path: StorePath, name: str) -> str:
        """A file that holds `name` of `path` in placeholder form."""
        entry, placed = path.tree[name], f"{path.location}/{name}"
        if not entry.sites:
            return placed
        if self.has(entry):
            return self.file_of(entry)
        pool = self._spare() if self._spare else self
        return pool.add(mapped_back(placed, entry, path.site_values), entry, placed)
