"""Copy someone's files out of a tree that is about to be replaced."""

import contextlib
import os
import shutil
from collections.abc import Iterable

from store.base import disk
from store.errors import StoreError
from store.objects.foreign import foreign_in_path
from store.objects.names import RESCUED, TOUCHED
from store.objects.path import StorePath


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
    names: list[str] = []
    with contextlib.suppress(StoreError):
        names += foreign_in_path(path)
    return rescue_files(path.root, ((path.location, name) for name in names))


def _copy(source: str, target: str) -> None:
    """Copy a file, link or directory. Special files are skipped."""
    if os.path.islink(source) or os.path.isfile(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        disk.remove_tree(target)
        shutil.copy(source, target, follow_symlinks=False)
    elif os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
