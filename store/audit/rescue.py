"""Keep what a repair is about to replace: someone may have put work into it."""

import os
import shutil
from collections.abc import Sequence

from store import disk
from store.audit.scan import Damage
from store.context import Context
from store.objects.names import RESCUED, TOUCHED


def rescue(context: Context, damage: Sequence[Damage]) -> None:
    folder = f"{context.store.root}/{RESCUED}/{os.urandom(4).hex()}"
    for found in damage:
        if found.problem in ("changed", "extra", "kind", "link"):
            name = f"{os.path.basename(found.path)}/{found.file}"
            _copy(f"{found.path}/{found.file}", f"{folder}/{name}")
    if os.path.isdir(folder):
        disk.write_atomically(f"{folder}/{TOUCHED}", b"")
        context.reporter.event("repair", f"files that were changed or added are kept in {folder}")


def _copy(source: str, target: str) -> None:
    """A pipe, a socket or a device holds nothing to keep."""
    if os.path.islink(source) or os.path.isfile(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        disk.remove_tree(target)
        shutil.copy(source, target, follow_symlinks=False)
    elif os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, copy_function=_copy, dirs_exist_ok=True)
