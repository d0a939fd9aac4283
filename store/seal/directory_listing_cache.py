"""List an output for each step of sealing, without reading its unchanged directories again."""

import os
from typing import NamedTuple

from store.base import disk
from store.objects.manifest import GENERATED


class Names(NamedTuple):
    """Relative paths by their kind. `special` are devices, pipes and sockets."""

    directories: list[str]
    files: list[str]
    links: list[str]
    special: list[str]


class DirectoryListings:
    """The names below `top`, without those in its `.store`.

    A directory is known by its inode and the time of its last change, so no step has to say what it
    has added or removed.
    """

    def __init__(self, top: str) -> None:
        self._top = top
        self._known: dict[tuple[str, int, int], Names] = {}

    def names(self) -> Names:
        """Return all names as they are now, sorted. Makes directories accessible by chmod."""
        now, found, pending = disk.clock(self._top), Names([], [], [], []), [""]
        while pending:
            prefix = pending.pop()
            status = disk.make_accessible(f"{self._top}/{prefix}")
            stamp = prefix, status.st_ino, status.st_ctime_ns
            names = self._known.get(stamp) or self._read(prefix)
            # A directory from the clock's present tick could change again unseen.
            if status.st_ctime_ns < now:
                self._known[stamp] = names
            for everything, more in zip(found, names, strict=True):
                everything.extend(more)
            pending += [f"{name}/" for name in names.directories if name != GENERATED]
        return Names(*map(sorted, found))

    def _read(self, prefix: str) -> Names:
        names = Names([], [], [], [])
        for entry in os.scandir(f"{self._top}/{prefix}"):
            if entry.is_file(follow_symlinks=False):
                names.files.append(prefix + entry.name)
            elif entry.is_dir(follow_symlinks=False):
                names.directories.append(prefix + entry.name)
            else:
                (names.links if entry.is_symlink() else names.special).append(prefix + entry.name)
        return names
