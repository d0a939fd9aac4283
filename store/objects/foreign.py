"""Find what someone added to or changed in a tree that we wrote, before it is removed.

A file that still has our fixed time is not read. What is merely missing does not count.
"""

import contextlib
import os
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping

from blake3 import blake3

from derivations.files import file_digest
from derivations.tree import Entry, Tree
from store.base.disk import EPOCH
from store.errors import StoreError
from store.objects.manifest import GENERATED, MANIFEST_FILE, PLACE_FILE, TREE_FILE
from store.objects.path import StorePath
from store.objects.sites import mapped_back

_LAUNCH = f"{GENERATED}/launch"
_CATALOGS = (".cvmfscatalog", ".cvmfsautocatalog")
# Covers time zones, which zip files lack.
_FIXED_UNTIL = EPOCH + 7 * 86400
# A copy that does not keep times gives all its files about the same one.
_COPY_SECONDS = 3600


def foreign_in_path(path: StorePath, generated: Collection[str] = ()) -> Iterator[str]:
    """Names below `path`. `generated` are further files that we wrote there.

    Raises StoreError if its records are damaged.
    """
    own = {MANIFEST_FILE, TREE_FILE, PLACE_FILE, _LAUNCH, *generated}
    links = {f"{GENERATED}/deps/{used.name}": used.path for used in path.manifest.references}
    folders = {f"{GENERATED}/deps", *(above for name in own for above in parents_of(name))}
    written = os.lstat(f"{path.location}/{MANIFEST_FILE}").st_mtime

    def is_generated(name: str, found: "os.DirEntry[str]") -> bool:
        if found.is_symlink():
            return name in links and os.readlink(found.path).endswith(f"/{links[name]}")
        if found.is_dir():
            return name in folders
        return name in own and found.stat().st_mtime < max(written + _COPY_SECONDS, _FIXED_UNTIL)

    return foreign_in(path.location, path.tree, is_generated, lambda: path.site_values)


def foreign_in(
    folder: str,
    tree: Tree,
    is_ours: Callable[[str, "os.DirEntry[str]"], bool],
    site_values: Callable[[], Mapping[str, str]] = dict,
    skip: Collection[str] = (),
) -> Iterator[str]:
    """The names below `folder` that differ from `tree`, but for those in `skip`.

    `is_ours` decides on each name that `tree` lacks.
    """
    for name, found in _below(folder, skip):
        if not (_matches(found, tree[name], site_values) if name in tree else is_ours(name, found)):
            # A directory is named by the files in it.
            is_full = found.is_dir(follow_symlinks=False) and os.listdir(found.path)
            if not is_full and not _is_incidental(found):
                yield name


def foreign_in_cached_view(folder: str) -> Iterator[str]:
    """These views have no record, but all that we put there has our fixed time."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if os.lstat(f"{folder}/{_LAUNCH}").st_mtime < _FIXED_UNTIL:
            yield from foreign_in(
                folder,
                {},
                lambda _, f: not f.is_file(follow_symlinks=False) or _has_fixed_time(f),
            )


def parents_of(name: str) -> Iterator[str]:
    while name := posixpath.dirname(name):
        yield name


def _below(folder: str, skip: Collection[str]) -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    pending = [""]
    while pending:
        base = pending.pop()
        for found in sorted(os.scandir(f"{folder}/{base}"), key=lambda entry: entry.name):
            name, is_folder = base + found.name, found.is_dir(follow_symlinks=False)
            if not (is_folder and name in skip):
                yield name, found
                pending += [f"{name}/"] * is_folder


def _matches(
    found: "os.DirEntry[str]", entry: Entry, site_values: Callable[[], Mapping[str, str]]
) -> bool:
    if entry.kind == "link":
        return found.is_symlink() and os.readlink(found.path) == entry.value
    if entry.kind == "dir":
        return found.is_dir(follow_symlinks=False)
    if not found.is_file(follow_symlinks=False):
        return False
    if _has_fixed_time(found) and (entry.sites or found.stat().st_size == entry.size):
        return True
    if not entry.sites:
        return file_digest(found.path) == entry.value
    digest = blake3()
    with contextlib.suppress(StoreError):
        for chunk in mapped_back(found.path, entry, site_values()):
            digest.update(chunk)
    return digest.hexdigest() == entry.value


def _has_fixed_time(found: "os.DirEntry[str]") -> bool:
    return found.stat(follow_symlinks=False).st_mtime < _FIXED_UNTIL


def _is_incidental(found: "os.DirEntry[str]") -> bool:
    """What Python and CVMFS put there on their own."""
    if found.name in _CATALOGS:
        return not found.stat(follow_symlinks=False).st_size
    if found.is_dir(follow_symlinks=False):
        return found.name == "__pycache__"
    return found.name.endswith(".pyc") and "/__pycache__/" in found.path
