"""Change the files that a user keeps: recipes, lock files and the project's own.

Every command does so through `change_files`, because an editor or another command may save the
same file at any time.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping

from store.base import disk, file_locks

# Takes a file's bytes, or None if it is absent. Returns its new bytes, or None to leave it alone.
Change = Callable[[bytes | None], bytes | None]
_LOCK = ".store-editing"


def change_files(changes: Mapping[str, Change]) -> None:
    """Apply each change to the file at its path.

    If someone saves one of the files meanwhile, the changes are applied again to what was saved.
    All new files are written out before the first takes its place, so an error in a change or a
    full disk leaves every file as it was. They then take their places in the order given.
    """
    while True:
        files = {os.path.realpath(path): change for path, change in changes.items()}
        before = {path: content_of(path) for path in files}
        new = {}
        for path, change in files.items():
            if (data := change(before[path])) is not None and data != before[path]:
                new[path] = data
        if _replace_if_unchanged(before, new):
            return


def content_of(path: str) -> bytes | None:
    """Return the file's bytes, or None if there is no such file."""
    try:
        return disk.read_bytes(path)
    except FileNotFoundError:
        return None


def _replace_if_unchanged(before: Mapping[str, bytes | None], new: Mapping[str, bytes]) -> bool:
    # A killed command may have left a lock file and partial files. Taking its lock clears them.
    locked = {d for d in map(os.path.dirname, before) if os.path.exists(f"{d}/{_LOCK}")}
    with contextlib.ExitStack() as stack:
        for directory in sorted(locked.union(map(os.path.dirname, new))):
            stack.enter_context(file_locks.locked_and_removed(f"{directory}/{_LOCK}", lambda: None))
            disk.clear_partials(directory)
        staged = {}
        for path, data in new.items():
            staged[path] = disk.partial_beside(path)
            stack.callback(disk.remove_tree, staged[path])
            _write_beside(path, staged[path], data)
        # An editor takes no lock, so compare as late as possible, after the slow writes.
        if any(content_of(path) != data for path, data in before.items()):
            return False
        for path, temporary in staged.items():
            os.replace(temporary, path)
        return True


def _write_beside(path: str, temporary: str, data: bytes) -> None:
    """Write `data` to the new file `temporary`, with the mode of `path` if that exists."""
    try:
        with disk.opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666) as descriptor:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(descriptor, stat.S_IMODE(os.stat(path).st_mode))
            disk.write_at(descriptor, data, 0)
            os.fsync(descriptor)
    except OSError as error:
        error.filename = path
        raise
