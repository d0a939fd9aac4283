"""The store's pool of shared files: one hard link to each distinct file, named by its digest."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable

from derivations.file_hashing import streamed_digest
from derivations.file_tree import Entry
from store.base import disk
from store.base.disk import EPOCH, SOURCE_DATE_EPOCH
from store.objects.embedded_prefixes import mapped_back
from store.objects.manifest import damaged
from store.objects.store_path import StorePath


def mode_of(entry: Entry) -> int:
    return 0o555 if entry.kind == "exec" else 0o444


def is_untouched(
    file: str, entry: Entry, times: Collection[int] = (EPOCH, SOURCE_DATE_EPOCH)
) -> bool:
    """Whether `file` has the size, mode and time of `entry`. Reads no content."""
    status = os.stat(file)
    found = (status.st_size, status.st_mode & 0o7777)
    return status.st_mtime in times and found == (entry.size, mode_of(entry))


class Pool:
    """Shares equal files between store paths by hard links.

    No store path needs the pool to work.
    """

    def __init__(self, directory: str, fallback: "Callable[[], Pool] | None" = None) -> None:
        """Use the pool of files in `directory`, or write to `fallback()` if it is read-only."""
        self.directory = directory
        self._fallback = fallback
        self._made: set[str] = set()

    def file_of(self, entry: Entry) -> str:
        # Hard links share a mode, so the same bytes with the execute bit are another file.
        suffix = "x" if entry.kind == "exec" else ""
        return f"{self.directory}/{entry.value[:2]}/{entry.value}{suffix}"

    def has(self, entry: Entry) -> bool:
        """Whether the pool has the file of `entry`, with the size, mode and time that we give."""
        try:
            return is_untouched(self.file_of(entry), entry, [EPOCH])
        except FileNotFoundError:
            return False

    def adopt(self, file: str, entry: Entry) -> None:
        """Hard-link the finished `file` with the pool's copy, adding that if it is missing."""
        pooled = self._place_for(entry)
        # With too many links, none at all, or gc at work, `file` stays a copy of its own.
        with contextlib.suppress(OSError):
            try:
                os.link(file, pooled)
            except FileExistsError:
                source, target = (pooled, file) if self.has(entry) else (file, pooled)
                if not os.path.samefile(source, target):
                    # Beside `file`, where it goes with the workspace if we are killed.
                    with disk.replacing(target, disk.partial_beside(file)) as temporary:
                        os.link(source, temporary)

    def offer(self, file: str, entry: Entry) -> bool:
        """Like `adopt`, but `file` is never replaced. Returns whether it is now the pool's."""
        pooled = self._place_for(entry)
        try:
            os.link(file, pooled)
        except OSError:
            return False
        return True

    def _place_for(self, entry: Entry) -> str:
        pooled = self.file_of(entry)
        if (directory := pooled.rpartition("/")[0]) not in self._made:
            os.makedirs(directory, exist_ok=True)
            self._made.add(directory)
        return pooled

    def add(self, chunks: Iterable[bytes], entry: Entry, label: str) -> str:
        """Write `chunks` into the pool as the file that `entry` describes, and return its path.

        Raises StoreError for a wrong digest.
        """
        pooled = self.file_of(entry)
        os.makedirs(os.path.dirname(pooled), exist_ok=True)
        temporary = disk.partial_beside(pooled)
        try:
            disk.write_chunks(temporary, chunks, mode_of(entry))
            with disk.opened(temporary) as descriptor:
                os.fsync(descriptor)
            if streamed_digest(temporary) != entry.value:
                raise damaged(label, "it does not have the digest that its manifest gives")
            self.adopt(temporary, entry)
            if not self.has(entry):
                # A file system with no hard links.
                os.replace(temporary, pooled)
        finally:
            disk.remove_tree(temporary)
        return pooled

    def original(self, path: StorePath, name: str) -> str:
        """Return a file that has the content of `name` in `path` as it was before relocation."""
        entry, placed = path.tree[name], f"{path.location}/{name}"
        if not entry.sites:
            return placed
        if self.has(entry):
            return self.file_of(entry)
        if name in path.sealed_files:
            return path.sealed_files[name]
        pool = self._fallback() if self._fallback else self
        return pool.add(mapped_back(placed, entry, path.site_values), entry, placed)
