"""What takes up space, how much, and when it was last used. Nothing here writes."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Literal

import msgspec

from store.base.disk import is_own
from store.base.folders import below, entries, is_real_folder
from store.base.local_cache import COMPILED, DOWNLOAD
from store.errors import StoreError
from store.objects.foreign import foreign_in_cached_view, foreign_in_path
from store.objects.generated import read_tree_record
from store.objects.local import Store
from store.objects.manifest import GENERATED
from store.objects.names import RESCUED, SOURCES_SUFFIX, TOUCHED, is_store_path
from store.objects.path import StorePath, cached_views, list_paths

Kind = Literal["path", "view", "log", "failed-build", "leftover", "download", "compile"]
# Bytes on disk, by device and inode.
Blocks = dict[tuple[int, int], int]
_RESCUED = "a repair rescued files of yours; delete them when you have what you need"


class Candidate(msgspec.Struct, frozen=True, eq=False):
    """Something that gc may remove. `name` is how it is held, or a download's lock."""

    kind: Kind
    location: str
    blocks: Blocks
    used: float = 0
    name: str = ""
    # A failed build's directory that someone has worked in.
    touched: bool = False
    # Why it stays whatever the limits, if it is not ours alone.
    stays: str = ""
    # The rest is for store paths.
    needs: tuple[str, ...] = ()
    build_seconds: float = 0
    log_of: str = ""
    # All the store paths of a view, whose `needs` are only its roots.
    shows: tuple[str, ...] = ()


def dependants_first(items: Sequence[Candidate]) -> list[Candidate]:
    """Each comes before all that it needs. The links of a damaged path may form a cycle."""
    paths = {item.name: item for item in items if item.kind == "path"}
    seen, order = set[Candidate](), list[Candidate]()
    stack = [(item, False) for item in items]
    while stack:
        item, expanded = stack.pop()
        if expanded:
            order.append(item)
        elif item not in seen:
            seen.add(item)
            stack += [(item, True), *((paths[name], False) for name in item.needs if name in paths)]
    return order[::-1]


def store_items(store: Store, measured: dict[str, Candidate]) -> list[Candidate]:
    """Paths, views, failed builds and logs. What is in `measured` is not walked again."""
    for path in list_paths(store.root):
        if path.location not in measured:
            item = _path_item(store, path)
            measured[path.location] = _noting_foreign(store, item, partial(foreign_in_path, path))
    for view in cached_views(store.root):
        if view not in measured:
            name = view.removeprefix(f"{store.root}/")
            roots, shows = _shown_in(view)
            item = Candidate("view", view, measure(view), name=name, needs=roots, shows=shows)
            measured[view] = _noting_foreign(store, item, partial(foreign_in_cached_view, view))
    for name in glob.glob(f"{GENERATED}/kept/*/*", root_dir=store.root):
        if is_real_folder(folder := f"{store.root}/{name}"):
            blocks = measured[folder].blocks if folder in measured else measure(folder)
            touched = os.path.exists(f"{folder}/{TOUCHED}")
            stays = _RESCUED if name.startswith(f"{RESCUED}/") else ""
            item = Candidate("failed-build", folder, blocks, 0, name, touched, stays)
            measured[folder] = _noting_foreign(store, item, lambda: iter(()))
    items = []
    for item in measured.values():
        with contextlib.suppress(FileNotFoundError):
            items.append(msgspec.structs.replace(item, used=_last_use(store, item)))
    for file, status in _files(f"{store.state}/logs"):
        owner = re.sub(r"(-[0-9a-f]{32})\.[^/]*$", r"\1", file.removeprefix(f"{store.state}/logs/"))
        if is_store_path(owner) and file.endswith((".log", SOURCES_SUFFIX)):
            items.append(Candidate("log", file, _blocks(status), status.st_mtime, owner))
    return items


def _shown_in(view: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The roots of a view of `store run`, and all its store paths. A build's view names none."""
    with contextlib.suppress(StoreError, OSError):
        if os.path.isdir(f"{view}/{GENERATED}/deps"):
            record = read_tree_record(view)
            return record.roots, tuple(record.locations)
    return (), ()


def _noting_foreign(
    store: Store, item: Candidate, foreign: Callable[[], Iterator[str]]
) -> Candidate:
    # A path with damaged records must be able to go.
    with contextlib.suppress(StoreError, FileNotFoundError, PermissionError):
        if store.writable and not is_own(item.location):
            return msgspec.structs.replace(item, stays="it is another user's")
        for name in foreign():
            stays = f"{name} was added or changed; `store verify --repair` moves that aside"
            return msgspec.structs.replace(item, stays=stays)
    return item


def download_items(folder: str) -> Iterator[Candidate]:
    for entry in entries(folder):
        if named := DOWNLOAD.fullmatch(entry.name):
            # A git archive's digest file is written once, and is in use whenever the archive is.
            archive = entry.path.removesuffix(".blake3")
            with contextlib.suppress(FileNotFoundError):
                used = os.lstat(archive if os.path.lexists(archive) else entry.path).st_mtime
                yield Candidate(
                    "download", entry.path, measure(entry.path), used, named[1] or named[2]
                )


def compile_items(folder: str) -> Iterator[Candidate]:
    """ccache renews a file's time at each hit, and takes a file that has gone for a miss."""
    for file, status in _files(folder):
        if COMPILED.fullmatch(file.removeprefix(f"{folder}/")):
            yield Candidate("compile", file, _blocks(status), status.st_mtime)


def measure(location: str) -> Blocks:
    blocks: Blocks = {}
    with contextlib.suppress(FileNotFoundError):
        blocks = _blocks(os.lstat(location))
    if not os.path.islink(location):
        for _, status in _below(location):
            blocks[status.st_dev, status.st_ino] = status.st_blocks * 512
    return blocks


def _path_item(store: Store, path: StorePath) -> Candidate:
    blocks = measure(path.location)
    try:
        manifest, tree = path.manifest, path.tree
    except StoreError as error:
        if error.reason != "damaged":
            raise
        # Its links still tell what it needs.
        links = (e.path for e in entries(f"{path.location}/{GENERATED}/deps") if e.is_symlink())
        needs = tuple("/".join(os.readlink(link).split("/")[-4:]) for link in links)
        return Candidate("path", path.location, blocks, name=path.path, needs=needs)
    for entry in tree.values():
        if entry.sites:
            blocks |= measure(store.pool.file_of(entry))
    provenance = manifest.provenance
    return Candidate(
        "path",
        path.location,
        blocks,
        name=path.path,
        needs=tuple(used.path for used in manifest.references),
        build_seconds=provenance.seconds if provenance.method == "built" else 0,
        log_of=provenance.reused,
    )


def _last_use(store: Store, item: Candidate) -> float:
    arrived = os.lstat(item.location).st_ctime
    try:
        return os.stat(store.use_file(item.name)).st_mtime
    except FileNotFoundError:
        return arrived


def _below(folder: str) -> Iterator[tuple["os.DirEntry[str]", os.stat_result]]:
    for entry in below(folder):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            yield entry, entry.stat(follow_symlinks=False)


def _files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    return ((e.path, status) for e, status in _below(folder) if e.is_file(follow_symlinks=False))


def _blocks(status: os.stat_result) -> Blocks:
    return {(status.st_dev, status.st_ino): status.st_blocks * 512}
