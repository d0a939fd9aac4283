"""The packages' compile caches on disk: using one, removing one, and keeping all within a size.

`<cache>/compile/NAME-DIGEST` is what a build sees, and its time is that of its last use. Beside it,
where no build can write, `NAME-DIGEST.lock` is held during a build and `NAME-DIGEST.size` has its
size in bytes.
"""

import contextlib
import os
import re
from collections.abc import Iterator

from derivations import canonical
from store.base import disk, file_locks
from store.base.cache_directory_layout import cache_directory, share_with_group
from store.base.untrusted_directories import below, entries

_NAME = re.compile(r".+-[0-9a-f]{32}")


@contextlib.contextmanager
def using(cache: str, name: str) -> Iterator[str]:
    """Yield the directory of the compile cache `name`, which is not removed meanwhile."""
    top = cache_directory(cache, "compile")
    if os.path.isdir(f"{top}/{name}") and not os.access(f"{top}/{name}", os.W_OK):
        # Another user made it before the cache was opened to the group.
        name = f"{name[:-33]}-{canonical.digest('own', [name, os.geteuid()])}"
    with file_locks.locked(f"{top}/{name}.lock", shared=True):
        directory = cache_directory(cache, f"compile/{name}")
        os.utime(directory)
        try:
            yield directory
        finally:
            # A full disk must not fail a build that has succeeded.
            with contextlib.suppress(OSError):
                os.utime(directory)
                disk.write_atomically(f"{directory}.size", str(_measure(directory)).encode())
                share_with_group(f"{directory}.size")


def last_uses(top: str) -> dict[str, float]:
    """Return each compile cache in the directory `top`, with the time of its last use."""
    found = {}
    for entry in entries(top):
        if _NAME.fullmatch(entry.name) and os.path.exists(f"{entry.path}.lock"):
            with contextlib.suppress(FileNotFoundError):
                found[entry.path] = entry.stat(follow_symlinks=False).st_mtime
    return found


def remove(directory: str) -> bool:
    """Remove a compile cache. Returns False if a build uses it, or if it is another user's."""
    with (
        contextlib.suppress(PermissionError),
        file_locks.locked_if_free(f"{directory}.lock") as free,
    ):
        if free:
            for path in (directory, f"{directory}.size", f"{directory}.lock"):
                disk.remove_tree(path)
            return True
    return False


def trim(cache: str, limit: int) -> None:
    """Remove the least recently used caches, but not the last, until `limit` bytes are left."""
    used = last_uses(f"{cache}/compile")
    sizes = {directory: _recorded_size(directory) for directory in used}
    total = sum(sizes.values())
    for directory in sorted(used, key=used.__getitem__)[:-1]:
        if total > limit and remove(directory):
            total -= sizes[directory]


def _recorded_size(directory: str) -> int:
    try:
        return int(disk.read_bytes(f"{directory}.size"))
    except (OSError, ValueError):
        # Its first build still runs, or was killed.
        return _measure(directory)


def _measure(directory: str) -> int:
    size = 0
    for entry in below(directory):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            size += entry.stat(follow_symlinks=False).st_blocks * 512
    return size
