"""Find the files that someone added or changed in a store path or export, before it is removed.

A file that still has the fixed time that we give is not read. What is merely missing does not
count.
"""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from operator import attrgetter

from blake3 import blake3

from derivations.file_hashing import file_digest
from derivations.file_tree import Entry, Tree
from store.base.detect_directory_kind import VIEW_RECORD
from store.base.disk import EPOCH
from store.base.untrusted_directories import Lister, list_directory
from store.errors import StoreError
from store.objects.embedded_prefixes import mapped_back
from store.objects.generated_trees import (
    DIRECTORY,
    PATH_RECORD,
    expected_digest,
    listing,
    read_tree_record,
)
from store.objects.manifest import MANIFEST_FILE, PLACE_FILE, TREE_FILE
from store.objects.old_formats.read_old_store_paths import read_path_record
from store.objects.published_area import CATALOG_MARKERS
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import is_store_path

PATH_RECORDS = (MANIFEST_FILE, TREE_FILE, PLACE_FILE, PATH_RECORD)
# Covers time zones, which zip files lack.
_FIXED_UNTIL = EPOCH + 7 * 86400
# A copy that does not keep times gives all its files about the same one.
_COPY_SECONDS = 3600


def foreign_in_path(path: StorePath, lister: Lister = list_directory) -> Iterator[str]:
    """Yield the files that someone added to `path` or changed in it.

    Raises StoreError if its records are damaged.
    """
    tree = read_path_record(path).tree | path.tree
    until = max(os.lstat(f"{path.location}/{MANIFEST_FILE}").st_mtime + _COPY_SECONDS, _FIXED_UNTIL)

    def is_record(name: str, found: "os.DirEntry[str]") -> bool:
        return name in PATH_RECORDS and not found.is_symlink() and found.stat().st_mtime < until

    return _foreign_in(_below(path.location, lister), tree, is_record, lambda: path.site_values)


def foreign_in_view(directory: str, lister: Lister = list_directory) -> Iterator[str]:
    """Yield the files that someone added or changed in the export or merged prefix `directory`."""
    record = read_tree_record(directory)
    held = list(filter(is_store_path, record.locations.values()))
    tree = listing(dict.fromkeys(held, DIRECTORY)) | record.tree
    present = _below(directory, lister, skip=held)
    yield from _foreign_in(present, tree, lambda name, _: name == VIEW_RECORD)
    for path in held:
        if os.path.isdir(f"{directory}/{path}"):
            try:
                yield from (
                    f"{path}/{name}" for name in foreign_in_path(StorePath(directory, path))
                )
            except StoreError:
                # Without its records, nothing in it can be told from someone's work.
                yield path


def _foreign_in(
    present: Iterable[tuple[str, "os.DirEntry[str]"]],
    tree: Tree,
    is_ours: Callable[[str, "os.DirEntry[str]"], bool],
    site_values: Callable[[], Mapping[str, str]] = dict,
) -> Iterator[str]:
    """Yield the names of those entries, `present` in a directory, that differ from its `tree`.

    `is_ours` says whether the store wrote a name that `tree` lacks.
    """
    for name, found in present:
        if not (_matches(found, tree[name], site_values) if name in tree else is_ours(name, found)):
            # A directory is named by the files in it.
            is_full = found.is_dir(follow_symlinks=False) and os.listdir(found.path)
            if not is_full and not _is_incidental(found):
                yield name


def foreign_in_cached_view(directory: str, lister: Lister = list_directory) -> Iterator[str]:
    """Yield the files that someone added or changed in the store's merged prefix `directory`.

    If its listing is unusable, files are judged by their time.
    """
    try:
        yield from foreign_in_view(directory, lister)
    except (StoreError, FileNotFoundError, NotADirectoryError):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            yield from foreign_by_time(directory)


def foreign_by_time(directory: str) -> Iterator[str]:
    """Yield the files whose time shows an edit, for a `directory` whose listing is lost."""
    records = (*PATH_RECORDS, VIEW_RECORD)
    present = _below(directory, list_directory)
    return _foreign_in(present, {}, lambda name, found: name in records or _is_old(found))


def _below(
    top: str, lister: Lister, skip: Collection[str] = ()
) -> Iterator[tuple[str, "os.DirEntry[str]"]]:
    pending = [(top, "")]
    while pending:
        directory, base = pending.pop()
        for found in sorted(lister(directory), key=attrgetter("name")):
            name, is_directory = base + found.name, found.is_dir(follow_symlinks=False)
            if not (is_directory and name in skip):
                yield name, found
                if is_directory:
                    pending.append((found.path, f"{name}/"))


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
        return file_digest(found.path) == expected_digest(found.path, entry)
    digest = blake3()
    with contextlib.suppress(StoreError):
        for chunk in mapped_back(found.path, entry, site_values()):
            digest.update(chunk)
    return digest.hexdigest() == entry.value


def _is_old(found: "os.DirEntry[str]") -> bool:
    return not found.is_file(follow_symlinks=False) or _has_fixed_time(found)


def _has_fixed_time(found: "os.DirEntry[str]") -> bool:
    return found.stat(follow_symlinks=False).st_mtime < _FIXED_UNTIL


def _is_incidental(found: "os.DirEntry[str]") -> bool:
    """Whether `found` is a file that Python or CVMFS writes without being asked."""
    if found.name in CATALOG_MARKERS:
        return not found.stat(follow_symlinks=False).st_size
    if found.is_dir(follow_symlinks=False):
        return found.name == "__pycache__"
    return found.name.endswith(".pyc") and "/__pycache__/" in found.path
