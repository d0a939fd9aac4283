"""Copy someone's files out of a tree that is about to be replaced."""

import os
import shutil
import stat
from collections.abc import Iterable

from store.base import disk
from store.objects.path import StorePath
from store.objects.path_text import RESCUED, TOUCHED
from store.objects.removal.proof import is_present, proving, users_files


def rescue_files(root: str, files: Iterable[tuple[str, str]]) -> str:
    """Copy each (directory, name) into the store at `root`. Returns where, or '' if none was."""
    folder = f"{root}/{RESCUED}/{os.urandom(4).hex()}"
    for top, name in files:
        _copy(f"{top}/{name}", f"{folder}/{os.path.basename(top)}/{name}")
    if not os.path.isdir(folder):
        return ""
    disk.write_atomically(f"{folder}/{TOUCHED}", b"")
    return folder


def rescue_foreign(path: StorePath) -> str:
    """Like `rescue_files`, for all that was added to or changed in a path of our own store."""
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
