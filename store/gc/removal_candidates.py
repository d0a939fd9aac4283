"""List what gc could remove, with its size and its last use. This module writes nothing."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Literal

import msgspec

from derivations.graph_walk import dependencies_first
from store.base import compile_caches
from store.base.cache_directory_layout import DOWNLOAD, OLD_COMPILED
from store.base.disk import is_own
from store.base.untrusted_directories import (
    Lister,
    below,
    entries,
    is_real_directory,
    list_directory,
)
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.objects.removal.strict_listing_for_gc import (
    every_path,
    is_present,
    needs_of,
    shown_in,
    users_files,
    view_locations,
)
from store.objects.removal.user_changes import foreign_in_cached_view
from store.objects.reusable_unpacked_layers import listing_files, read_listing
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import RESCUED, SOURCES_SUFFIX, TOUCHED, is_store_path

Kind = Literal[
    "path", "view", "layer", "log", "failed-build", "leftover", "download", "compile", "old-compile"
]
# Bytes on disk, by `inode_of`.
Blocks = dict[int, int]
_RESCUED = "a repair rescued files of yours; delete them when you have what you need"


class Candidate(msgspec.Struct, frozen=True, eq=False):
    """Something that gc may remove.

    `name` is how a running command marks it as in use: its path relative to the store or, for a
    download, the name of its lock. `used` is the time of its last use.
    """

    kind: Kind
    location: str
    blocks: Blocks
    used: float = 0
    name: str = ""
    # A failed build's directory that someone has worked in.
    touched: bool = False
    # Why it stays under any limit: it is another user's, or holds a user's changes.
    stays: str = ""
    # The rest is for store paths.
    needs: tuple[str, ...] = ()
    build_seconds: float = 0
    log_of: str = ""
    # All the store paths of a view, whose `needs` are only its roots.
    shows: tuple[str, ...] = ()
    # Why `needs` may lack something, for a store path that is damaged.
    doubt: str = ""


def dependants_first(items: Sequence[Candidate]) -> list[Candidate]:
    """Sort `items` so that each comes before all that it needs. Cycles are allowed."""
    paths = {item.name: item for item in items if item.kind == "path"}

    def needs(item: Candidate) -> list[Candidate]:
        return [paths[name] for name in reversed(item.needs) if name in paths]

    return dependencies_first(reversed(items), needs)[::-1]


def store_items(store: Store, measured: dict[str, Candidate]) -> list[Candidate]:
    """List what gc could remove from the store: paths, views, layers, failed builds and logs.

    `measured` keeps the results between calls, so that no directory is walked twice.
    """
    for path in every_path(store.root):
        if path.location not in measured:
            # Measuring and checking then list each directory, and ask for each status, only once.
            item = _path_item(store, path, lister := cache(list_directory))
            foreign = partial(users_files, path, lister)
            measured[path.location] = _noting_foreign(store, item, foreign)
    for view in view_locations(store.root):
        if view not in measured:
            name, shown = view.removeprefix(f"{store.root}/"), shown_in(view)
            shows = tuple(shown.locations)
            blocks = measure(view, lister := cache(list_directory))
            item = Candidate("view", view, blocks, name=name, needs=shown.goals, shows=shows)
            changed = partial(foreign_in_cached_view, view, lister)
            measured[view] = _noting_foreign(store, item, changed)
    for layer in listing_files(store):
        if layer not in measured:
            measured[layer] = _layer_item(store, layer)
    for name in glob.glob(f"{GENERATED}/kept/*/*", root_dir=store.root):
        if is_real_directory(directory := f"{store.root}/{name}"):
            known = measured.get(directory)
            blocks = known.blocks if known else measure(directory)
            touched = known.touched if known else _was_edited(directory)
            touched = touched or is_present(f"{directory}/{TOUCHED}")
            stays = _RESCUED if name.startswith(f"{RESCUED}/") else ""
            item = Candidate("failed-build", directory, blocks, 0, name, touched, stays)
            measured[directory] = _noting_foreign(store, item, lambda: iter(()))
    items = []
    for item in measured.values():
        with contextlib.suppress(FileNotFoundError):
            items.append(msgspec.structs.replace(item, used=_last_use(store, item)))
    for file, status in _files(f"{store.state}/logs"):
        owner = re.sub(r"(-[0-9a-f]{32})\.[^/]*$", r"\1", file.removeprefix(f"{store.state}/logs/"))
        if is_store_path(owner) and file.endswith((".log", SOURCES_SUFFIX)):
            items.append(Candidate("log", file, _blocks(status), status.st_mtime, owner))
    return items


def _was_edited(kept: str) -> bool:
    """Return whether someone edited a file of the failed build in the directory `kept`."""
    if not is_present(record := f"{kept}/about.json"):
        return False
    written = os.lstat(record).st_mtime_ns
    return any(status.st_mtime_ns > written for _, status in _files(kept))


def _noting_foreign(
    store: Store, item: Candidate, foreign: Callable[[], Iterable[str]]
) -> Candidate:
    """Return `item`, marked for gc to keep if another user owns it or it has hand-edited files.

    `foreign()` lists such files.
    """
    # A build may have replaced it meanwhile.
    with contextlib.suppress(FileNotFoundError):
        if store.writable and not is_own(item.location):
            return msgspec.structs.replace(item, stays="it is another user's")
        for name in foreign():
            stays = f"{name} was added or changed; `store verify --repair` moves that aside"
            return msgspec.structs.replace(item, stays=stays)
    return item


def download_items(directory: str) -> Iterator[Candidate]:
    for entry in entries(directory):
        if named := DOWNLOAD.fullmatch(entry.name):
            # A git archive's digest file is written once, and is in use whenever the archive is.
            archive = entry.path.removesuffix(".blake3")
            with contextlib.suppress(FileNotFoundError):
                used = os.lstat(archive if os.path.lexists(archive) else entry.path).st_mtime
                yield Candidate(
                    "download", entry.path, measure(entry.path), used, named[1] or named[2]
                )


def compile_items(caches: str) -> Iterator[Candidate]:
    """List each package's compile cache, and the files of an earlier release's caches.

    Those files are never read again, so they count as unused for any length of time.
    """
    for directory, used in compile_caches.last_uses(caches).items():
        yield Candidate("compile", directory, measure(directory), used)
    for top in old_compile_caches(caches):
        for file, status in _files(top):
            if OLD_COMPILED.fullmatch(file.removeprefix(f"{caches}/")):
                yield Candidate("old-compile", file, _blocks(status))


def old_compile_caches(directory: str) -> list[str]:
    return list(filter(is_real_directory, glob.glob(f"{glob.escape(directory)}/{'[0-9a-f]' * 32}")))


def inode_of(status: os.stat_result) -> int:
    """Return a file's device and inode as one number, which takes less memory than a pair."""
    return status.st_dev << 64 | status.st_ino


def measure(location: str, lister: Lister = list_directory) -> Blocks:
    """Return the disk blocks of a file or a tree by inode, so that hard links count once."""
    blocks: Blocks = {}
    with contextlib.suppress(FileNotFoundError):
        blocks = _blocks(os.lstat(location))
    if not os.path.islink(location):
        for _, status in _below(location, lister):
            blocks[inode_of(status)] = status.st_blocks * 512
    return blocks


def _path_item(store: Store, path: StorePath, lister: Lister) -> Candidate:
    item = Candidate("path", path.location, measure(path.location, lister), name=path.path)
    if (needed := needs_of(path)) is None:
        return msgspec.structs.replace(item, doubt="has lost its manifest and its links")
    item = msgspec.structs.replace(item, needs=tuple(used.path for used in needed))
    try:
        manifest, tree = path.manifest, path.tree
    except StoreError as error:
        if error.reason != "damaged":
            raise
        return item
    for entry in tree.values():
        if entry.sites:
            item.blocks.update(measure(store.pool.file_of(entry)))
    # The next change of `[replace]` starts from the original, which would have to be built again.
    if manifest.original and is_present(f"{store.root}/{manifest.original.path}"):
        item = msgspec.structs.replace(item, needs=(*item.needs, manifest.original.path))
    doubt = ""
    # What it does not link to is known only from the manifests of what it does.
    for used in needed:
        if manifest.unlinked and used.root == path.root and not is_present(used.location):
            doubt = f"needs {used.path}, which is missing"
    provenance = manifest.provenance
    seconds = provenance.seconds if provenance.method == "built" else 0
    return msgspec.structs.replace(
        item, build_seconds=seconds, log_of=provenance.reused, doubt=doubt
    )


def _layer_item(store: Store, file: str) -> Candidate:
    blocks, layer = measure(file), read_listing(file)
    if layer:
        for _, entry in layer.files():
            with contextlib.suppress(FileNotFoundError):
                blocks |= _blocks(os.lstat(store.pool.file_of(entry)))
    return Candidate("layer", file, blocks)


def _last_use(store: Store, item: Candidate) -> float:
    if item.kind == "layer":
        return os.lstat(item.location).st_mtime
    arrived = os.lstat(item.location).st_ctime
    try:
        return os.stat(store.use_file(item.name)).st_mtime
    except FileNotFoundError:
        return arrived


def _below(
    directory: str, lister: Lister = list_directory
) -> Iterator[tuple["os.DirEntry[str]", os.stat_result]]:
    for entry in below(directory, lister=lister):
        try:
            yield entry, entry.stat(follow_symlinks=False)
        except (FileNotFoundError, PermissionError):
            continue


def _files(directory: str) -> Iterator[tuple[str, os.stat_result]]:
    return ((e.path, status) for e, status in _below(directory) if e.is_file(follow_symlinks=False))


def _blocks(status: os.stat_result) -> Blocks:
    return {inode_of(status): status.st_blocks * 512}
