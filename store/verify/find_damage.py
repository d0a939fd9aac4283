"""Find damage by rehashing a store, an export or a published directory. It changes nothing."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence

import msgspec

from derivations.errors import InputError
from derivations.file_tree import Entry, content_digest
from derivations.graph_walk import nearest_first
from store.base.detect_directory_kind import VIEW_RECORD, kind_of
from store.context import Context
from store.errors import StoreError
from store.objects.local_store import Store
from store.objects.manifest import GENERATED, MANIFEST_FILE, PLACE_FILE, damaged
from store.objects.old_formats.read_old_store_paths import DependencyRecordsError, read_path_record
from store.objects.published_area import seen_at
from store.objects.removal.strict_listing_for_gc import (
    is_present,
    path_names,
    shown_in,
    view_locations,
)
from store.objects.removal.user_changes import PATH_RECORDS
from store.objects.store_path import StorePath, content_conflicts
from store.objects.store_path_syntax import platform_of, store_path_in
from store.realise.resolve_names import Request, existing, names_directory
from store.verify.check_views import is_catalog_marker, scan_tree, scan_view
from store.verify.compare_files import Damage, Scan

_POOLED = re.compile(r"([0-9a-f]{64})(x?)")


class Scope(msgspec.Struct, frozen=True):
    """What to verify below `root`: `paths` with their dependencies, and all else if `whole`."""

    root: str
    paths: tuple[str, ...]
    whole: bool = False


class Verification(msgspec.Struct, frozen=True):
    """How many paths, files and bytes were checked, what is damaged, and what was repaired."""

    paths: int
    files: int
    size: int
    damage: list[Damage]
    warnings: list[str]
    repaired: list[Damage] = []


def verify(context: Context, request: Request) -> Verification:
    """Rehash the named packages or directories, or with no name the store, and report damage."""
    return check(context, scopes_of(context, request))


def scopes_of(context: Context, request: Request) -> list[Scope]:
    if not request.names:
        return [whole_scope(context.store.root, own=True)]
    scopes, names = [], []
    for name in request.names:
        if names_directory(context, name):
            scopes.append(_directory_scope(context, name))
        else:
            names.append(name)
    return scopes + _by_root(existing(context, msgspec.structs.replace(request, names=names)))


def check(context: Context, scopes: Sequence[Scope]) -> Verification:
    store, seen = context.store, dict[str, StorePath]()
    files, size, damage, warnings = 0, 0, list[Damage](), list[str]()
    # The queue grows by what the paths need from other roots, such as reference areas.
    queue = list(scopes)
    for scope in queue:
        own = scope.root == store.root
        scan = Scan(own)
        sound, needed = _scan_closures(context, scan, scope, seen)
        if scope.whole and not own:
            needed += scan_tree(scan, store, scope.root)
        queue += _by_root(path for path in needed if path.location not in seen)
        scan.wait()
        files, size = files + scan.files, size + scan.size
        if own:
            with store.keeping_pool():
                _scan_pool(scan, store, None if scope.whole else sound)
                scan.wait()
            _scan_views(scan, store, None if scope.whole else {path.path for path in sound})
        damage += scan.damage
        warnings += [*content_conflicts(sound), *_misplacement_warnings(sound, own)]
    return Verification(len(seen), files, size, damage, list(dict.fromkeys(warnings)))


def _scan_closures(
    context: Context, scan: Scan, scope: Scope, seen: dict[str, StorePath]
) -> tuple[list[StorePath], list[StorePath]]:
    """Add the store paths of `scope` and their dependencies to `scan`, except those in `seen`.

    Returns those whose metadata is intact, and their dependencies below other root directories.
    """
    sound: list[StorePath] = []
    elsewhere: list[StorePath] = []

    def scan_one(path: StorePath) -> list[StorePath]:
        if scan.own:
            context.store.hold(path.path)
        # gc may have taken a path since it was listed.
        if path.location in seen or not is_present(path.location):
            return []
        seen[path.location] = path
        context.reporter.update("verify", f"{len(seen)} paths so far")
        if (needed := scan_path(scan, path, seen)) is None:
            return []
        sound.append(path)
        elsewhere.extend(used for used in needed if used.root != scope.root)
        here = [used for used in needed if used.root == scope.root]
        known.update(used.path for used in here)
        bar.done, bar.total = len(sound), len(known)
        return here

    tops, known = [StorePath(scope.root, path) for path in scope.paths], set(scope.paths)
    with context.reporter.bar("verify", len(known)) as bar:
        nearest_first(tops, scan_one, key=lambda path: path.location)
        scan.wait()
    return sound, elsewhere


def scan_path(scan: Scan, path: StorePath, known: dict[str, StorePath]) -> list[StorePath] | None:
    """Have `scan` check the files of `path`, and return those of its dependencies that exist.

    Returns None if its metadata is damaged. `known` has the paths read so far, by location.
    """
    try:
        require_sound_records(path)
    except (StoreError, OSError) as error:
        if isinstance(error, StoreError) and error.reason != "damaged":
            raise
        scan.note(path.location, "", "records", str(error).replace(f"{path.location}/", ""))
        return None
    closure = [known.get(d.location, d) for d in map(path.dependency, path.manifest.references)]
    present = []
    for used in closure:
        if os.path.isdir(used.location):
            present.append(used)
        else:
            scan.note(path.location, "", "dependency", f"{used.location} is missing")
    try:
        expected = read_path_record(path).tree | path.tree
    except (StoreError, OSError) as error:
        # A dependency's damage is reported for that dependency.
        if not isinstance(error, DependencyRecordsError):
            scan.note(path.location, "", "records", str(error).replace(f"{path.location}/", ""))
        scan.compare_tree(
            path.location, path.tree, path.site_values, lambda name: name == GENERATED
        )
        return present

    def allowed(name: str) -> bool:
        return name in PATH_RECORDS or is_catalog_marker(f"{path.location}/{name}")

    scan.compare_tree(path.location, expected, path.site_values, allowed)
    return present


def _by_root(paths: Iterable[StorePath]) -> list[Scope]:
    grouped: dict[str, dict[str, None]] = {}
    for path in paths:
        grouped.setdefault(path.root, {})[path.path] = None
    return [Scope(root, tuple(names)) for root, names in grouped.items()]


def require_sound_records(path: StorePath) -> None:
    """Raise StoreError unless the path's manifest, file listing and relocation record agree."""
    manifest, tree = path.manifest, path.tree
    if content_digest(tree) != manifest.content:
        raise damaged(f"{path.location}/{MANIFEST_FILE}", "its content digest is not the tree's")
    if {site.package for e in tree.values() for site in e.sites} - path.site_values.keys():
        problem = "it lacks a package that an embedded prefix names"
        raise damaged(f"{path.location}/{PLACE_FILE}", problem)


def is_misplaced(path: StorePath) -> bool:
    """Return whether the absolute prefixes in the path's files were written for another place."""
    if not path.site_values:
        return False
    closure = [*map(path.dependency, path.manifest.references), path]
    real = {used.name: f"{seen_at(used.root)}/{used.path}" for used in closure}
    return any(
        value != real.get(name) and os.path.realpath(value) != os.path.realpath(real.get(name, ""))
        for name, value in path.site_values.items()
    )


def _misplacement_warnings(paths: Iterable[StorePath], own: bool) -> list[str]:
    if not (moved := list(filter(is_misplaced, paths))):
        return []
    names, place = ", ".join(path.name for path in moved), next(iter(moved[0].site_values.values()))
    warning = f"the embedded prefixes of {names} were written for another place, such as {place}"
    return [f"{warning}; `store verify --repair` rewrites them" if own else warning]


def whole_scope(root: str, own: bool) -> Scope:
    """Select for verifying all store paths below `root`, even those that have lost `.store`.

    `own` says that `root` is our store.
    """
    found = path_names(root)
    platforms = {platform_of(p) for p in found if own or os.path.isdir(f"{root}/{p}/{GENERATED}")}
    return Scope(root, tuple(p for p in found if platform_of(p) in platforms), whole=True)


def _directory_scope(context: Context, name: str) -> Scope:
    def spelled(root: str) -> str:
        return context.store.root if root == os.path.realpath(context.store.root) else root

    directory = os.path.realpath(name)
    if path := store_path_in(directory):
        return Scope(spelled(directory.removesuffix(f"/{path}")), (path,))
    own = spelled(directory) == context.store.root
    scope = whole_scope(spelled(directory), own)
    if not (scope.paths or own or kind_of(directory) in ("export", "view", "area")):
        raise InputError(
            "not-a-tree",
            f"{name} holds no store paths",
            "name a package, a store path, or the top directory of an export or an area",
        )
    return scope


def _scan_pool(scan: Scan, store: Store, only: Sequence[StorePath] | None) -> None:
    """Rehash the store's pool of shared files: those of the paths `only`, or with None all."""
    pool = store.pool.directory
    if only is not None:
        entries = {entry for path in only for entry in path.tree.values() if entry.sites}
        for entry in entries:
            if os.path.exists(file := store.pool.file_of(entry)):
                name = file.removeprefix(f"{pool}/")
                scan.compare_file(pool, name, Entry(entry.kind, entry.value, entry.size))
        return
    for directory in glob.glob("[0-9a-f][0-9a-f]", root_dir=pool):
        device = os.stat(f"{pool}/{directory}").st_dev
        for found in os.scandir(f"{pool}/{directory}"):
            if scan.digests.get((device, found.inode())) == found.name[:64]:
                continue
            if named := _POOLED.fullmatch(found.name):
                size = found.stat(follow_symlinks=False).st_size
                entry = Entry("exec" if named[2] else "file", named[1], size)
                scan.compare_file(pool, f"{directory}/{found.name}", entry)


def _scan_views(scan: Scan, store: Store, only: Collection[str] | None) -> None:
    """Check the store's cached merged prefixes: those for the paths `only`, or with None all."""
    scan.skips_hashed = True
    for view in view_locations(store.root):
        # No command uses a cached view that has no record.
        if not is_present(f"{view}/{VIEW_RECORD}"):
            continue
        if only is None or any(goal in only for goal in shown_in(view).goals):
            store.hold(view.removeprefix(f"{store.root}/"))
            if is_present(view):
                scan_view(scan, view)
    scan.wait()
