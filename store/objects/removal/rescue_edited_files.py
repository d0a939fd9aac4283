"""Save the files that someone edited or added in a directory that is about to be replaced."""

import os
import shutil
import stat
from collections.abc import Iterable

from store.base import disk
from store.objects.removal.strict_listing_for_gc import is_present, proving, users_files
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import RESCUED, TOUCHED


def rescue_files(root: str, files: Iterable[tuple[str, str]]) -> str:
    """Save `files`, each a (directory, name), in a new directory of the store at `root`.

    Returns that directory, or '' if there was nothing to save.
    """
    directory = f"{root}/{RESCUED}/{os.urandom(4).hex()}"
    for top, name in files:
        _copy(f"{top}/{name}", f"{directory}/{os.path.basename(top)}/{name}")
    if not os.path.isdir(directory):
        return ""
    disk.write_atomically(f"{directory}/{TOUCHED}", b"")
    return directory


def rescue_foreign(path: StorePath) -> str:
    """Save the files that someone added or changed in `path`. Return where, or '' if none."""
    with proving():
        return rescue_files(path.root, [(path.location, name) for name in users_files(path)])


def _copy(source: str, target: str) -> None:
    """Copy a file, link or directory. Special files are skipped."""
    mode = os.lstat(source).st_mode if is_present(source) else 0
    if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        disk.remove_tree(target)
        shutil.copy(source, target, follow_symlinks=False)
    elif stat.S_ISDIR(mode):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            _copy(f"{source}/{name}", f"{target}/{name}")
