"""Repair what `verify` finds, in the store and in exports."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from derivations.errors import Error
from derivations.graph_walk import dependencies_first, nearest_first
from store.base import disk
from store.context import Context
from store.errors import CancelledError, StoreError
from store.export.destination import has_export_records
from store.export.write import export
from store.objects.generated_trees import read_tree_record
from store.objects.local_store import Store, close_if_open
from store.objects.removal.rescue_edited_files import rescue_files
from store.objects.removal.strict_listing_for_gc import (
    Shown,
    every_path,
    no_proof,
    proving,
    shown_in,
    users_files,
    view_locations,
)
from store.objects.removal.user_changes import foreign_in_cached_view
from store.objects.reusable_unpacked_layers import forget_layers
from store.objects.store_path import StorePath, path_at, set_aside
from store.objects.store_path_syntax import is_store_path, name_of, store_path_in
from store.realise.resolve_names import Request
from store.verify.check_views import is_export
from store.verify.compare_files import Damage
from store.verify.find_damage import (
    Scope,
    Verification,
    check,
    is_misplaced,
    scopes_of,
    whole_scope,
)
from store.verify.restore_path import readable_copy, restore
from store.views.run_environment import remake_view

# Once a path's records are repaired, a further round may find damage in its files.
_ROUNDS = 3


def repair(context: Context, request: Request) -> Verification:
    """Verify as `verify` does, and repair the damage. The result's `damage` is what remains.

    Files that someone edited or added are saved in another directory first.
    """
    with proving():
        scopes = scopes_of(context, request)
    if own := [scope for scope in scopes if scope.root == context.store.root]:
        context.store.require_writable()
    found = _repair_store(context, own, request.overrides)
    for scope in [scope for scope in scopes if scope.root != context.store.root]:
        if damage := check(context, [scope]).damage:
            if is_export(scope.root) and not scope.whole:
                # All of it is written again, so the edits in all of it must be kept.
                scopes.append(whole := whole_scope(scope.root, own=False))
                damage = check(context, [whole]).damage
            found += damage
            with _errors_as_warnings(context):
                _repair_export(context, scope.root, damage, request.overrides)
    result = check(context, [*own, *scopes])
    repaired = sorted(set(found) - set(result.damage))
    return msgspec.structs.replace(result, repaired=repaired)


def _repair_store(context: Context, scopes: list[Scope], overrides: Sequence[str]) -> list[Damage]:
    """Repair the store paths in `scopes`, and return the damage that was found.

    Other paths that share a damaged file are added to `scopes`.
    """
    store, found, tried = context.store, list[Damage](), set[str]()
    # An earlier repair may have been killed just as it put a path in place.
    for path in (path for scope in scopes for path in scope.paths):
        close_if_open(f"{store.root}/{path}")
    for _ in range(_ROUNDS):
        damage = check(context, scopes).damage
        if holders := _holders(context, damage):
            scopes.append(Scope(store.root, tuple(path.path for path in holders)))
            damage = check(context, scopes).damage
        found += damage
        with proving():
            views = _damaged_views(store, damage)
            in_paths = [entry for entry in damage if store_path_in(entry.path)]
            _rescue(context, [*in_paths, *_edits_in_views(views)])
        if damage:
            # Bytecode may have been compiled from a damaged file.
            forget_layers(store)
        for entry in damage:
            if entry.path == store.pool.directory:
                disk.remove_tree(f"{entry.path}/{entry.file}")
        # A rebuild must not see a damaged file through the view of an earlier build.
        for view in [view for view, shown in views.items() if not shown.locations]:
            disk.remove_tree(set_aside(view))
        hurt = {d.path.removeprefix(f"{store.root}/") for d in damage}
        paths = {*filter(is_store_path, hurt), *_misplaced(context, scopes)} - tried
        tried |= paths
        _restore_all(context, paths, overrides, holders)
        for view, shown in views.items():
            if shown.locations:
                with _errors_as_warnings(context):
                    _repair_view(context, view, shown)
        if not paths:
            break
    return found


def _restore_all(
    context: Context, paths: Iterable[str], overrides: Sequence[str], holders: Sequence[StorePath]
) -> None:
    """Restore the damaged store `paths`, with files from the paths `holders` where possible.

    One that cannot be restored is tried again last, as another may bring its files.
    """
    queue = sorted(paths, key=lambda path: (_depth(StorePath(context.store.root, path)), path))
    for path in queue:
        with _errors_as_warnings(context):
            try:
                restore(context, path, overrides, holders)
                context.reporter.event(name_of(path), "restored")
            except StoreError as error:
                if error.reason != "no-source" or queue.count(path) > 1:
                    raise
                queue.append(path)


def _holders(context: Context, damage: Sequence[Damage]) -> list[StorePath]:
    """Return the store paths whose listings have the same content as one of the damaged files."""
    if not damage:
        return []
    store, digests = context.store, set[str]()
    paths = [(p, copy.tree) for p in every_path(store.root) if (copy := readable_copy(p))]
    trees = {path.location: tree for path, tree in paths}
    for found in damage:
        if found.path == store.pool.directory:
            digests.add(os.path.basename(found.file)[:64])
        elif (entry := trees.get(found.path, {}).get(found.file)) and entry.is_file:
            digests.add(entry.value)
    return [path for path, tree in paths if any(e.value in digests for e in tree.values())]


def _damaged_views(store: Store, damage: Sequence[Damage]) -> dict[str, Shown]:
    """Return the cached merged prefixes that are damaged, or hard-linked to a damaged file."""
    inodes = set[int]()
    for found in damage:
        file = f"{found.path}/{found.file}"
        if found.problem in ("changed", "mode", "unreadable") and os.path.lexists(file):
            inodes.add(os.lstat(file).st_ino)
    named = {found.path for found in damage}
    return {
        view: shown_in(view)
        for view in view_locations(store.root)
        if view in named or (inodes and not inodes.isdisjoint(_inodes(view)))
    }


def _edits_in_views(views: Iterable[str]) -> Iterator[Damage]:
    """Yield the files that someone added or changed in the merged prefixes `views` alone."""
    for view in views:
        for name in foreign_in_cached_view(view):
            if os.lstat(f"{view}/{name}").st_nlink == 1:
                yield Damage(view, name, "extra")


def _repair_view(context: Context, view: str, shown: Shown) -> None:
    """Write the merged prefix of `store run` at `view` again, from the store paths in `shown`.

    It keeps its location, as virtual environments name that.
    """
    store = context.store
    found = {name: _shown_path(store, name, place) for name, place in shown.locations.items()}
    paths = [path for path in found.values() if path]
    missing = [shown.locations[name] for name, path in found.items() if not path]
    if any(f"{store.root}/{root}" in missing for root in shown.goals):
        # What it was made for has left the store, so nothing that rests on it works any more.
        disk.remove_tree(set_aside(view))
        return
    for name in (*missing, *shown.unknown):
        cause = f"the view {view} cannot be written again without {name}"
        raise no_proof(cause, "bring that back; or delete the view, if no environment rests on it")
    own = tuple(path.path for path in paths if path.root == store.root)
    for damage in check(context, [Scope(store.root, own)]).damage:
        if store_path_in(damage.path):
            problem = f"{view} stays as it is, as {damage.path} is damaged"
            raise StoreError("damaged", problem, "run `store verify --repair` for the whole store")
    by_name = {path.path: path for path in paths}

    def needs(path: StorePath) -> list[StorePath]:
        return [by_name[used.path] for used in path.manifest.references if used.path in by_name]

    remake_view(store, view, dependencies_first(paths, needs))


def _shown_path(store: Store, name: str, location: str) -> StorePath | None:
    """Return the store path at `location` or, if that has gone, the store's copy of `name`."""
    ours = store.peek(name)
    return ours if ours and ours.location == location else path_at(location) or ours


def _rescue(context: Context, damage: Sequence[Damage]) -> None:
    """Save the changed and added files among `damage`, as they may be someone's work."""
    files = [(d.path, d.file) for d in damage if d.problem in ("changed", "extra", "kind", "link")]
    # Where the scan could not compare, it has not named the files.
    for top in {d.path for d in damage if d.problem in ("records", "unreadable")}:
        if relative := store_path_in(top):
            names = users_files(StorePath(top.removesuffix(f"/{relative}"), relative))
            files += [(top, name) for name in names]
        elif is_export(top):
            files += [(top, name) for name in foreign_in_cached_view(top)]
    if directory := rescue_files(context.store.root, dict.fromkeys(files)):
        context.reporter.event(
            "repair", f"files that were changed or added are kept in {directory}"
        )


def _inodes(directory: str) -> Iterator[int]:
    for entry in os.scandir(directory):
        yield from _inodes(entry.path) if entry.is_dir(follow_symlinks=False) else [entry.inode()]


def _misplaced(context: Context, scopes: Sequence[Scope]) -> list[str]:
    misplaced = []

    def examine(path: StorePath) -> Iterable[StorePath]:
        if path.root != context.store.root or not readable_copy(path):
            return ()
        if is_misplaced(path):
            misplaced.append(path.path)
        return map(path.dependency, path.manifest.references)

    tops = [StorePath(scope.root, path) for scope in scopes for path in scope.paths]
    nearest_first(tops, examine, key=lambda path: path.location)
    return misplaced


def _depth(path: StorePath) -> int:
    """Return how many paths the build of `path` saw. Sorting by it puts dependencies first."""
    try:
        return len(path.manifest.built_against) + path.manifest.unlinked
    except (StoreError, OSError):
        return 0


def _repair_export(
    context: Context, root: str, damage: Sequence[Damage], overrides: Sequence[str]
) -> None:
    """Write the export at `root` again from the store, after repairing its paths in the store."""
    store = context.store
    if not has_export_records(root):
        raise StoreError(
            "not-ours",
            f"{root} is neither this store nor a whole export, so it is not repaired",
            "remove it and export again; in a published area, remove the damaged paths and publish",
        )
    record = read_tree_record(root)
    copies = {path: StorePath(root, path) for path in record.locations}
    for path in copies:
        if not store.acquire(path):
            restore(context, path, overrides)
    scopes = [Scope(store.root, tuple(copies))]
    _repair_store(context, scopes, overrides)
    if left := check(context, scopes).damage:
        raise StoreError("damaged", f"{left[0].path} is damaged too", "repair the store first")
    prefix = root
    for ours in store.closure(filter(None, map(store.acquire, record.roots))):
        if not readable_copy(theirs := copies[ours.path]):
            continue
        if ours.manifest.content != theirs.manifest.content:
            raise StoreError(
                "conflict",
                f"{theirs.location} has other content than the store's {ours.name}",
                "export it again, which gives it the store's",
            )
        for name, value in theirs.site_values.items():
            where = {used.name: used.path for used in (*ours.manifest.references, ours.reference)}
            prefix = value.removesuffix(where[name])
    with proving():
        _rescue(context, damage)
    goals = list(filter(None, map(store.acquire, record.roots)))
    export(context, goals, root, prefix, check=lambda directory: None, project=record.project)


@contextlib.contextmanager
def _errors_as_warnings(context: Context) -> Iterator[None]:
    """Report an error of the block as a warning, so that the other repairs go on."""
    try:
        yield
    except CancelledError:
        raise
    except Error as error:
        context.reporter.warn(f"{error.message}; {error.hint}")
