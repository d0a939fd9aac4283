"""Remove what nothing keeps, beside running commands.

Sizes are measured with no lock. Then, under the lock that `hold` shares, we read what is held and
rooted, choose, and rename the chosen away. Only after that are their files deleted.
"""

import contextlib
import glob
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec

from store import disk
from store.context import Context
from store.gc.choose import Choice, Limits, Removal
from store.gc.items import Item, compile_items, download_items, entries, measure, store_items
from store.gc.roots import list_roots
from store.objects.local import Store
from store.objects.names import id_of
from store.objects.path import list_paths, lying_aside, set_aside
from store.objects.workspace import clear_leftovers, gc_lock, pool_lock, survey
from store.units import size_text

Part = Literal["store", "downloads", "compile"]
PARTS: tuple[Part, ...] = ("store", "downloads", "compile")
_POOL_PATIENCE = 10
_SET_ASIDE = ("path", "view", "failed-build", "log")


class Collected(msgspec.Struct, frozen=True):
    """Sizes are bytes on disk. `spared` are old paths that stay because they were costly."""

    removed: list[Removal]
    freed: int
    left: int
    spared: list[str]


def collect(
    context: Context,
    limits: Limits | None = None,
    parts: Collection[Part] = PARTS,
    dry_run: bool = False,
) -> Collected:
    store, limits = context.store, limits or Limits()
    cached = _cache_items(context, parts)
    if "store" in parts and os.path.isdir(store.root):
        choice = _collect_store(context, cached, limits, dry_run)
    else:
        choice = Choice(cached, (), limits, time.time())
    if not dry_run:
        for item in [item for item in choice.chosen if item.kind in ("download", "compile")]:
            if not _remove_cached(context, item):
                choice.size += choice.chosen.pop(item).size
        if "downloads" in parts:
            _remove_download_locks(f"{context.settings.cache}/downloads")
    if limits.max_size is not None and choice.size > limits.max_size:
        context.reporter.warn(
            f"{size_text(choice.size)} stay, which is over {size_text(limits.max_size)}: "
            "that is rooted, in use, or was used from a cache within the last hour"
        )
    removed = list(choice.chosen.values())
    spared = [item.location for item in choice.spared]
    return Collected(removed, sum(removal.size for removal in removed), choice.size, spared)


def _cache_items(context: Context, parts: Collection[Part]) -> list[Item]:
    items: list[Item] = []
    for part, read in (("downloads", download_items), ("compile", compile_items)):
        folder = f"{context.settings.cache}/{part}"
        if part in parts and os.path.islink(folder):
            context.reporter.warn(f"{folder} is a link to another cache, and is left as it is")
        elif part in parts:
            items += read(folder)
    return items


def _collect_store(
    context: Context, cached: Sequence[Item], limits: Limits, dry_run: bool
) -> Choice:
    store, measured = context.store, dict[str, Item]()

    def waiting() -> None:
        context.reporter.update("gc", "waiting for another gc")

    with disk.locked(f"{store.state}/locks/collect", waiting=waiting):
        store_items(store, measured)
        with survey(store.state) as (_, dead):
            leftovers = [Item("leftover", f, measure(f)) for f in (*dead, *lying_aside(store.root))]
        unshared = {inode: s.st_blocks * 512 for _, inode, s in _pooled(store) if s.st_nlink == 1}
        if not dry_run:
            clear_leftovers(store.state)
            for folder in lying_aside(store.root):
                disk.remove_tree(folder)
        with _holding_still(store) as held:
            now = time.time()
            # Roots after holds: whoever adds a root holds its paths until it is written.
            kept = held | {path for root in list_roots(store) for path in root.paths}
            items = [*store_items(store, measured), *leftovers, *cached]
            known = {inode for item in items for inode in item.blocks}
            strays = {inode: size for inode, size in unshared.items() if inode not in known}
            items += [Item("leftover", store.pool.folder, strays)] if strays else []
            choice = Choice(items, kept, limits, now)
            if dry_run:
                return choice
            # Dependants first, so that whenever we are killed every closure that is left is whole.
            going = sorted(choice.chosen, key=lambda item: -len(item.needs))
            aside = [set_aside(i.location) for i in going if i.kind in _SET_ASIDE]
            if aside:
                disk.sync_file_system(store.root)
        for number, location in enumerate(aside):
            context.reporter.update("gc", f"removed {number} of {len(aside)}")
            disk.remove_tree(location)
        _sweep_pool(context, choice)
        with _holding_still(store) as held:
            _tidy(store, held)
    return choice


@contextlib.contextmanager
def _holding_still(store: Store) -> Iterator[set[str]]:
    """What is held. Meanwhile nobody can come to hold more."""
    with disk.locked(gc_lock(store.state)), survey(store.state) as (held, _):
        yield held


def _pooled(store: Store) -> Iterator[tuple[str, tuple[int, int], os.stat_result]]:
    for folder in entries(store.pool.folder):
        for entry in entries(folder.path):
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat(follow_symlinks=False)
                yield entry.path, (status.st_dev, status.st_ino), status


def _sweep_pool(context: Context, choice: Choice) -> None:
    with disk.locked_if_free(pool_lock(context.store.state), _POOL_PATIENCE) as free:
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
    """A newer one may be the placeholder form of a file in a path that has just been made."""
    status = os.lstat(file)
    return status.st_nlink == 1 and status.st_ctime < since


def _tidy(store: Store, held: Collection[str]) -> None:
    """Remove the locks, times of use and empty folders that belong to nothing."""
    busy = {id_of(name) for name in held}
    present = {id_of(path.path) for path in list_paths(store.root)}
    present |= {id_of(entry.name) for entry in entries(f"{store.state}/views")}
    for folder, wanted in (("locks", busy), ("used", busy | present)):
        for entry in entries(f"{store.state}/{folder}"):
            if re.fullmatch("[0-9a-f]{32}", entry.name) and entry.name not in wanted:
                os.unlink(entry.path)
    for top in (store.root, f"{store.state}/logs"):
        _remove_empty_parents(top, held)


def _remove_empty_parents(top: str, spare: Collection[str]) -> None:
    """Remove the empty platform, group and name folders that none of `spare` will lie in."""
    parents = {"/".join(path.split("/")[:depth]) for path in spare for depth in (1, 2, 3)}
    for folder in glob.glob("*/*/*/", root_dir=top):
        folder = folder.rstrip("/")
        with contextlib.suppress(OSError):
            while folder and folder not in parents:
                os.rmdir(f"{top}/{folder}")
                folder = os.path.dirname(folder)


def _remove_cached(context: Context, item: Item) -> bool:
    """Unless it has been used since it was chosen, is being written, or is another user's."""
    lock = f"{context.settings.cache}/downloads/locks/{item.name}"
    try:
        with disk.locked_if_free(lock) if item.name else contextlib.nullcontext(True) as free:
            if not free or os.lstat(item.location).st_mtime > item.used + 60:
                return False
            disk.remove_tree(item.location)
    except FileNotFoundError:
        pass
    except PermissionError:
        return False
    return True


def _remove_download_locks(folder: str) -> None:
    present = {entry.name.partition(".")[0] for entry in entries(folder)}
    for entry in () if os.path.islink(folder) else entries(f"{folder}/locks"):
        if entry.name not in present:
            with contextlib.suppress(OSError), disk.locked_if_free(entry.path) as free:
                if free:
                    os.unlink(entry.path)
