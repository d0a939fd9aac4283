"""Compare two store paths, closures, exports or published directories, by their metadata alone."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Literal

import msgspec

from derivations.errors import InputError
from derivations.file_tree import Entry, Tree
from derivations.recipes.project import PROJECT_FILE
from store.base.detect_directory_kind import VIEW_RECORD
from store.context import Context
from store.errors import StoreError
from store.explain.derivation_changes import FieldChange, own_changes
from store.objects.generated_trees import read_tree_record
from store.objects.published_area import VERSIONS, Area, read_area
from store.objects.removal.strict_listing_for_gc import every_path
from store.objects.store_path import StorePath, closure_of, path_at
from store.objects.store_path_syntax import id_of, is_store_path
from store.realise.resolve_names import Request, existing, names_directory


class Side(msgspec.Struct, frozen=True):
    """One of the two store paths of a changed package, with its count of files and their bytes."""

    version: str
    path: str
    files: int
    size: int


class FileChange(msgspec.Struct, frozen=True, rename="kebab"):
    """A file that differs between two store paths. A size is 0 on the side that lacks the file."""

    file: str
    state: Literal["added", "removed", "changed"]
    old_size: int
    new_size: int


class PackageChange(msgspec.Struct, frozen=True):
    """How one package differs: in the fields of its derivation (`changes`), and in its `files`.

    The state `moved` means that it has another id and the same content.
    """

    name: str
    state: Literal["added", "removed", "changed", "moved"]
    old: Side | None
    new: Side | None
    changes: list[FieldChange]
    files: list[FileChange]


class Totals(msgspec.Struct, frozen=True):
    """How many packages, files and bytes one side of a comparison has."""

    packages: int
    files: int
    size: int


class Diff(msgspec.Struct, frozen=True):
    """The totals of both sides of a comparison, and the packages that differ."""

    old: Totals
    new: Totals
    packages: list[PackageChange]


def diff(context: Context, request: Request, closure: bool = False) -> Diff:
    """Compare the first name or directory of `request` with the rest, which get its overrides.

    With `closure` their dependencies count too. So they do if the rest are the project's packages,
    and the first is a whole tree.
    """
    first, *rest = request.names
    is_tree = names_directory(context, first) and not path_at(first)
    closure |= is_tree and context.catalogue.project.is_named_by(rest)
    old = paths_at(context, Request([first], request.platform), closure)
    new = paths_at(context, Request(rest, request.platform, request.overrides), closure)
    changed = [compared(was, now) for was, now in _pairs(old, new)]
    return Diff(totals(old), totals(new), sorted(changed, key=lambda change: change.name))


def changed_names(old: Tree, new: Tree) -> list[str]:
    """List the entries that differ. For an added or removed directory, list only its contents."""
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    parents = {name.rpartition("/")[0] for name in names}
    return [name for name in names if name not in parents or (name in old and name in new)]


def project_at(context: Context, name: str) -> Context | None:
    """Return a context for the project in the directory `name`, such as another checkout."""
    if not (names_directory(context, name) and os.path.isfile(f"{name}/{PROJECT_FILE}")):
        return None
    return context.with_settings(project=os.path.abspath(f"{name}/{PROJECT_FILE}"))


def paths_at(context: Context, request: Request, closure: bool) -> list[StorePath]:
    """Return the store paths of the named packages, or those of one named directory."""
    name, *more = request.names
    if not more and (other := project_at(context, name)):
        packages = other.catalogue.project.packages
        paths = existing(other, msgspec.structs.replace(request, names=packages))
        return context.store.closure(paths)
    if more or not names_directory(context, name):
        paths = existing(context, request)
        return context.store.closure(paths) if closure else paths
    if path := path_at(name):
        return closure_of([path]) if closure else [path]
    directory = os.path.realpath(name)
    if os.path.exists(f"{directory}/{VIEW_RECORD}"):
        paths = _shown_by(directory)
    elif area := read_area(directory):
        paths = _offered_by(directory, area)
    else:
        paths = every_path(directory)
    if not paths:
        raise InputError(
            "not-a-tree",
            f"{name} holds no store paths",
            "name a package, a store path, an export, a published area or one of its views",
        )
    # An area that was published over a baseline leaves the unchanged packages there.
    return list({path.path: path for path in (*closure_of(paths), *paths)}.values())


def _shown_by(view: str) -> list[StorePath]:
    """Return the store paths that make up a view (a merged prefix of packages) or an export."""
    places = read_tree_record(view).locations.items()
    return [_required(os.path.join(view, place)) for name, place in places if is_store_path(name)]


def _offered_by(root: str, area: Area) -> list[StorePath]:
    """Return the store paths that users of a published directory, `area`, are meant to see.

    They are those of each view's (merged prefix's) current version, and those published without a
    view. Earlier versions of views, and build tools, are left out.
    """
    versions = (f"{root}/{VERSIONS}/{release.key}" for release in area.views.values())
    return [path for version in versions for path in _shown_by(version)] + [
        _required(f"{place}/{release.key}")
        for release in area.releases
        for place, paths in release.places(root).items()
        if not release.view and release.key in paths
    ]


def _required(location: str) -> StorePath:
    if not (path := path_at(location)):
        problem = f"{os.path.normpath(location)} is missing, so the comparison would not be whole"
        raise StoreError("damaged", problem, "mount its area, or see `store verify`")
    return path


def _pairs(
    old: Sequence[StorePath], new: Sequence[StorePath]
) -> Iterator[tuple[StorePath | None, StorePath | None]]:
    """Pair the old and new paths that differ. None stands for a missing partner.

    Paths are paired by name and version first, and the rest by name alone.
    """
    same = {(p.path, p.manifest.content) for p in old} & {(p.path, p.manifest.content) for p in new}
    gone, come = (
        [p for p in side if (p.path, p.manifest.content) not in same] for side in (old, new)
    )
    if len(old) == len(new) == len(gone) == 1:
        yield old[0], new[0]
        return
    for key in (_without_id, attrgetter("name")):
        candidates = defaultdict(list)
        for was in gone:
            candidates[key(was)].append(was)
        pairs = {now: candidates[key(now)].pop(0) for now in come if candidates[key(now)]}
        yield from ((was, now) for now, was in pairs.items())
        paired = {*pairs, *pairs.values()}
        gone, come = ([path for path in side if path not in paired] for side in (gone, come))
    yield from ((was, None) for was in gone)
    yield from ((None, now) for now in come)


def _without_id(path: StorePath) -> str:
    return path.path.removesuffix(id_of(path.path))


def compared(old: StorePath | None, new: StorePath | None) -> PackageChange:
    """Return how two builds of a package differ. One of them may be None."""
    if old is None:
        assert new
        return PackageChange(new.name, "added", None, _side(new), [], [])
    if new is None:
        return PackageChange(old.name, "removed", _side(old), None, [], [])
    changes = own_changes(old.manifest.derivation, new.manifest.derivation)
    if old.manifest.content == new.manifest.content:
        return PackageChange(new.name, "moved", _side(old), _side(new), changes, [])
    names = changed_names(old.tree, new.tree)
    files = [_file(name, old.tree.get(name), new.tree.get(name)) for name in names]
    return PackageChange(new.name, "changed", _side(old), _side(new), changes, files)


def _file(name: str, old: Entry | None, new: Entry | None) -> FileChange:
    sizes = old.size if old else 0, new.size if new else 0
    return FileChange(name, "changed" if old and new else "removed" if old else "added", *sizes)


def _side(path: StorePath) -> Side:
    manifest = path.manifest
    return Side(manifest.derivation.version, path.location, manifest.files, manifest.size)


def totals(paths: Sequence[StorePath]) -> Totals:
    manifests = [path.manifest for path in paths]
    return Totals(len(paths), sum(m.files for m in manifests), sum(m.size for m in manifests))
