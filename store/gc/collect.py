"""Remove what no root or running command needs. Other commands may run meanwhile.

Sizes are measured with no lock. Then gc takes the lock that stops commands from marking more paths
as in use, reads what is in use or rooted, chooses, and renames the chosen paths away. Their files
are deleted after that lock is released.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec

from derivations.errors import InputError
from store.base import compile_caches, disk, file_locks
from store.base.cache_directory_layout import DOWNLOAD_LOCK
from store.base.detect_directory_kind import kind_of
from store.base.units import size_text
from store.base.untrusted_directories import entries
from store.context import Context
from store.gc.choose_garbage import CACHED, Choice, Limits, Removal
from store.gc.removal_candidates import (
    Candidate,
    compile_items,
    dependants_first,
    download_items,
    inode_of,
    measure,
    old_compile_caches,
    store_items,
)
from store.gc.remove_by_name import aged_to_select, require_free
from store.gc.roots import list_roots
from store.gc.running_processes import used_by_processes
from store.objects.local_store import Store
from store.objects.manifest import GENERATED
from store.objects.process_work_directory import clear_leftovers, gc_lock, pool_lock, survey
from store.objects.removal.strict_listing_for_gc import is_present, no_proof, proving
from store.objects.store_path import list_paths, lying_aside, path_below, set_aside
from store.objects.store_path_syntax import id_of, is_store_path, platform_of
from store.realise.resolve_names import Request, resolve

Part = Literal["store", "downloads", "compile"]
PARTS: tuple[Part, ...] = ("store", "downloads", "compile")
_POOL_TIMEOUT = 10
_POOLED = re.compile(rf"[0-9a-f]{{64}}x?|{re.escape(disk.PARTIAL)}[0-9a-f]{{16}}")
_SET_ASIDE = ("path", "view", "failed-build", "log")


class Collected(msgspec.Struct, frozen=True):
    """What gc `removed`, and the bytes on disk that it `freed` and `left`.

    `spared` are old paths that stay because they were costly to build. `kept` gives the reason for
    each thing that stays because it is another user's, or holds a user's changes.
    """

    removed: list[Removal]
    freed: int
    left: int
    spared: list[str]
    kept: dict[str, str] = {}


def collect(
    context: Context,
    limits: Limits | None = None,
    parts: Collection[Part] = PARTS,
    dry_run: bool = False,
) -> Collected:
    """Collect garbage: remove what no gc root or running command needs, until `limits` are met.

    With no limits, what has not been used for 30 days goes, except builds that were costly. `parts`
    says where to look: in the store, or in the download or compile caches.
    """
    store, limits = context.store, limits or Limits()
    cached = _cache_items(context, parts)
    if "store" in parts and (kind_of(store.root) == "store" or list_paths(store.root)):
        if not dry_run:
            store.require_writable()
        choice = _collect_store(context, cached, limits, dry_run)
    else:
        choice = Choice(cached, (), limits, time.time())
    if not dry_run:
        for item in [item for item in choice.chosen if item.kind in CACHED]:
            if not _remove_cached(context, item):
                choice.size += choice.chosen.pop(item).size
        if "downloads" in parts:
            _remove_download_locks(f"{context.settings.cache}/downloads")
        if "compile" in parts:
            _remove_old_compile_directories(f"{context.settings.cache}/compile")
    if limits.max_size is not None and choice.size > limits.max_size:
        context.reporter.warn(
            f"{size_text(choice.size)} stay, which is over {size_text(limits.max_size)}: "
            "that is rooted, in use, or was used from a cache within the last hour"
        )
    removed = list(choice.chosen.values())
    spared = [item.location for item in choice.spared]
    kept = {item.location: item.stays for item in choice.foreign}
    return Collected(removed, sum(r.size for r in removed), choice.size, spared, kept)


def remove_paths(context: Context, request: Request, dry_run: bool = False) -> Collected:
    """Remove the named paths, however new or costly. Raises StoreError if one is still needed."""
    named = list(dict.fromkeys(target.path for target in resolve(context, request)))
    for path in named:
        if not path_below(context.store.root, path):
            problem = f"{path} is not in the store {context.store.root}"
            raise InputError("not-realised", problem, "see `store list --paths`")
    if not dry_run:
        context.store.require_writable()
    choice = _collect_store(context, (), Limits(older_than=0), dry_run, named)
    removed = list(choice.chosen.values())
    return Collected(removed, sum(r.size for r in removed), choice.size, [])


def _cache_items(context: Context, parts: Collection[Part]) -> list[Candidate]:
    items: list[Candidate] = []
    for part, read in (("downloads", download_items), ("compile", compile_items)):
        directory = f"{context.settings.cache}/{part}"
        if part in parts and os.path.islink(directory):
            context.reporter.warn(f"{directory} is a link to another cache, and is left as it is")
        elif part in parts:
            items += read(directory)
    return items


def _collect_store(
    context: Context,
    cached: Sequence[Candidate],
    limits: Limits,
    dry_run: bool,
    named: Sequence[str] = (),
) -> Choice:
    store, measured = context.store, dict[str, Candidate]()
    alone = file_locks.locked(
        f"{store.state}/locks/collect", waiting=context.waiting("gc", "another gc")
    )
    with contextlib.nullcontext() if dry_run else alone:
        with proving():
            store_items(store, measured)
            with survey(store.state) as (_, dead):
                unfinished = [*dead, *lying_aside(store.root)]
                leftovers = [Candidate("leftover", f, measure(f)) for f in unfinished]
            pooled = _pooled(store)
            unshared = {inode: s.st_blocks * 512 for _, inode, s in pooled if s.st_nlink == 1}
            running = used_by_processes(store.root)
        with _holding_still(store, dry_run) as held:
            now = time.time()
            with proving():
                # Roots after holds: whoever adds a root holds its paths until it is written.
                roots = list_roots(context)
                items = [*store_items(store, measured), *leftovers, *cached]
            kept = held | running | {path for root in roots for path in root.paths}
            known = {inode for item in items for inode in item.blocks}
            strays = {inode: size for inode, size in unshared.items() if inode not in known}
            if strays:
                items.append(Candidate("leftover", store.pool.directory, strays))
            require_free(named, items, roots, held | running)
            choice = Choice(aged_to_select(named, items) if named else items, kept, limits, now)
            _require_known_needs(store, items, choice)
            if dry_run:
                return choice
            # Dependants first, so that whenever we are killed every closure that is left is whole.
            going = dependants_first(list(choice.chosen))
            aside = [set_aside(i.location) for i in going if i.kind in _SET_ASIDE]
            if aside:
                disk.sync_file_system(store.root)
        with context.reporter.bar("gc", len(aside)) as bar:
            for location in aside:
                context.reporter.update("gc", f"removed {bar.done} of {len(aside)}")
                disk.remove_tree(location)
                bar.advance()
        for item in going:
            if item.kind == "layer":
                disk.remove_tree(item.location)
        clear_leftovers(store.state)
        for directory in lying_aside(store.root):
            disk.remove_tree(directory)
        _sweep_pool(context, choice)
        with _holding_still(store) as held:
            platforms = {platform_of(i.name) for i in items if i.kind in ("path", "log")}
            _tidy(context, held, platforms)
    return choice


def _require_known_needs(store: Store, items: Sequence[Candidate], choice: Choice) -> None:
    """Raise StoreError if a path that gc keeps is too damaged to tell what it depends on."""
    doubts = {item.name: item.doubt for item in items if item.kind == "path"}
    staying = {item.name for item in items if item.kind == "path" and item not in choice.chosen}
    for name in sorted(filter(is_store_path, choice.kept | staying)):
        location = f"{store.root}/{name}"
        # One that a build has registered since the listing is whole, and its maker holds its needs.
        if (
            name not in doubts
            and is_present(location)
            and not is_present(f"{location}/{GENERATED}")
        ):
            doubts[name] = f"has lost its {GENERATED} directory"
        if doubt := doubts.get(name):
            raise no_proof(
                f"{location} stays and {doubt}, so not all that it needs is known",
                "run `store verify --repair`, or remove its roots and run `store gc PATH`",
            )


@contextlib.contextmanager
def _holding_still(store: Store, dry_run: bool = False) -> Iterator[set[str]]:
    """Yield the paths that running commands use, and stop them taking more until the block ends."""
    lock = contextlib.nullcontext() if dry_run else file_locks.locked(gc_lock(store.state))
    with lock, survey(store.state) as (held, _):
        yield held


def _pooled(store: Store) -> Iterator[tuple[str, int, os.stat_result]]:
    for directory in entries(store.pool.directory):
        for entry in entries(directory.path):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                if _POOLED.fullmatch(entry.name):
                    yield entry.path, inode_of(status), status


def _sweep_pool(context: Context, choice: Choice) -> None:
    with file_locks.locked_if_free(pool_lock(context.store.state), _POOL_TIMEOUT) as free:
        if not free:
            context.reporter.warn("another command is using the pool; the next gc frees that space")
            return
        for file, inode, _ in _pooled(context.store):
            with contextlib.suppress(FileNotFoundError):
                if not choice.is_in_use(inode) and (
                    choice.was_in_use(inode) or _is_stray(file, choice.made)
                ):
                    os.unlink(file)


def _is_stray(file: str, since: float) -> bool:
    """Return whether `file`, in the pool of shared files, is unused and older than `since`.

    A newer one may belong to a path that is being made.
    """
    status = os.lstat(file)
    return status.st_nlink == 1 and status.st_ctime < since


def _tidy(context: Context, held: Collection[str], platforms: set[str]) -> None:
    """Remove leftover lock files, last-use marks and empty directories. `held` paths are in use."""
    store = context.store
    busy = {id_of(name) for name in held}
    present = {id_of(path.path) for path in list_paths(store.root)}
    present |= {id_of(entry.name) for entry in entries(f"{store.state}/views")}
    live = busy | present
    kept = {"locks": busy, "used": live, "untracked": live, "current": live}
    for directory, wanted in kept.items():
        for entry in entries(f"{store.state}/{directory}"):
            if re.fullmatch("[0-9a-f]{32}", entry.name) and entry.name not in wanted:
                os.unlink(entry.path)
    # A gc that was killed may have removed the last path of a platform.
    known = (entries(f"{directory}/platforms") for directory in context.catalogue.directories)
    platforms |= {entry.name.removesuffix(".toml") for listed in known for entry in listed}
    for top in (store.root, f"{store.state}/logs"):
        _remove_empty_parents(top, held, platforms)


def _remove_empty_parents(top: str, held: Collection[str], platforms: Collection[str]) -> None:
    """Remove the empty directories of the store at `top`, except above the paths in use, `held`."""
    parents = {"/".join(path.split("/")[:depth]) for path in held for depth in (1, 2, 3)}
    for directory in [f for p in platforms for f in glob.glob(f"{p}/*/*/", root_dir=top)]:
        directory = directory.rstrip("/")
        with contextlib.suppress(OSError):
            while directory and directory not in parents:
                os.rmdir(f"{top}/{directory}")
                directory = os.path.dirname(directory)


def _remove_cached(context: Context, item: Candidate) -> bool:
    """Remove a cached file. Return False if it is in use again, or is another user's."""
    if item.kind == "compile":
        return compile_caches.remove(item.location)
    lock = f"{context.settings.cache}/downloads/locks/{item.name}"
    try:
        with file_locks.locked_if_free(lock) if item.name else contextlib.nullcontext(True) as free:
            if not free or (item.name and os.lstat(item.location).st_mtime > item.used + 60):
                return False
            disk.remove_tree(item.location)
    except FileNotFoundError:
        pass
    except PermissionError:
        return False
    return True


def _remove_old_compile_directories(cache: str) -> None:
    """Remove the directories of an earlier release's compile caches, as far as they are empty."""
    if os.path.islink(cache):
        return
    for top in old_compile_caches(cache):
        for directory, _, _ in os.walk(top, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(directory)


def _remove_download_locks(directory: str) -> None:
    if os.path.islink(directory) or not os.access(directory, os.R_OK):
        return
    present = {entry.name.partition(".")[0] for entry in entries(directory)}
    for entry in entries(f"{directory}/locks"):
        if DOWNLOAD_LOCK.fullmatch(entry.name) and entry.name not in present:
            with contextlib.suppress(OSError), file_locks.locked_if_free(entry.path) as free:
                if free:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(f"{directory}/versions/{entry.name}")
                    os.unlink(entry.path)
