"""Audit what users run besides the built files: generated files, views, and the targets of links.

A rebuild vouches for the files of one copy of each store path. All else, such as views (merged
prefixes), must be derivable from those copies.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial

import msgspec

from derivations.graph_walk import nearest_first
from store.audit.regenerate_and_compare import audit_installer, audit_path, audit_view
from store.audit.results import Result, damage_found, identity
from store.base.detect_directory_kind import VIEW_RECORD, kind_of
from store.context import Context
from store.errors import StoreError
from store.objects.generated_trees import PATH_RECORD, read_tree_record, writer
from store.objects.published_area import INSTALL_FILE, VERSIONS, VIEWS, read_area
from store.objects.removal.strict_listing_for_gc import names_in
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import name_of
from store.verify.check_views import members_of
from store.verify.read_store_path_files import copy_in, damage_in

# The names at the top of an export or an area through which users start its programs.
_ENTRANCES = ("bin", "init.sh", "init.csh", "modulefiles", VIEWS, INSTALL_FILE)


class AuditScope(msgspec.Struct, frozen=True):
    """What the user asked to audit.

    `named` are relative store paths, and `whole` includes their dependencies. The views (merged
    prefixes) in the directory `against` are audited too: all of them, or only `view` if that is
    set.
    """

    named: Collection[str]
    whole: bool
    against: str = ""
    view: str = ""


def split_view(against: str) -> tuple[str, str]:
    """Split the --against argument into a published directory and the view (merged prefix) in it.

    If it is no such view, return `against` and ''.
    """
    area = os.path.dirname(os.path.dirname(os.path.realpath(against)))
    if against and kind_of(against) == "view" and kind_of(area) == "area":
        return area, os.path.abspath(against)
    return against, ""


def audit_installed(
    context: Context, place: str, results: Sequence[Result], scope: AuditScope
) -> list[Result]:
    """Audit the generated files and merged prefixes in the directory `place`, or else the store.

    `results` are the verdicts on the rebuilds. It returns more, but none for a path that is in
    order.
    """
    root = place and os.path.realpath(place)
    differing = {result.path for result in results if result.verdict == "mismatch"}
    found = (copy_in(context, root, r.path) for r in results if r.path not in differing)
    audited = {copy.path: copy for copy in found if copy}
    added, copies = list[Result](), list(audited.values())
    shown: list[StorePath] = []
    if scope.against:
        added, shown = _audit_tree(root, scope, {result.path for result in results}, copies)
    if scope.whole:
        copies = nearest_first([*copies, *shown], _links, lambda p: os.path.realpath(p.location))
    undecided = {result.path for result in results if result.verdict == "inconclusive"}
    for copy in (copy for copy in copies if copy.path in audited):
        context.stop_if_cancelled()
        result = _audit_copy(copy, audited[copy.path])
        if result.verdict == "mismatch" or (result.reason and copy.path not in undecided):
            added.append(result)
    return added


def _links(path: StorePath) -> list[StorePath]:
    with contextlib.suppress(StoreError, OSError):
        return [path.dependency(used) for used in path.manifest.references]
    return []


def _audit_copy(copy: StorePath, audited: StorePath) -> Result:
    """Audit `copy`, the copy of a store path that users reach through a link.

    It must equal `audited`, the copy that was compared with a rebuild, which may lie elsewhere.
    """
    result = partial(Result, copy.name, copy.location, "generated")
    if copy is not audited:
        if not os.path.isdir(copy.location):
            return result("inconclusive", "a link leads here, and nothing lies here")
        if damage := damage_in(copy, own=False):
            reason = "a link leads to this copy, which is not what its own manifest says"
            return result("mismatch", reason, differences=damage_found(damage))
        if identity(copy.manifest) != identity(audited.manifest):
            reason = f"a link leads to this copy, which differs from {audited.location}"
            return result("mismatch", reason)
    return audit_path(copy)


def _audit_tree(
    root: str, scope: AuditScope, covered: Collection[str], audited: Sequence[StorePath]
) -> tuple[list[Result], list[StorePath]]:
    """Audit the merged prefixes and install.sh of the export or published directory `root`.

    Returns the results, and the store paths that the prefixes use. `covered` are the paths that
    were rebuilt. Without --closure not all were, so only mismatches are returned.
    """
    area = read_area(root)
    if not area and not os.path.lexists(f"{root}/{VIEW_RECORD}"):
        return list(_unrecorded(root)), []
    current, earlier = _views_of(root, scope, bool(area))
    members = {view: _members(view) for view in (*current, *earlier)}
    results = list(_current_views({view: members[view] for view in current}, scope, covered))
    # Programs that were started before a view was switched still run from its earlier version.
    earlier = [view for view in earlier if not members[view].keys().isdisjoint(scope.named)]
    results += [result for result in map(audit_view, earlier) if result.verdict == "mismatch"]
    if area and area.releases and not scope.view:
        records = [(view, VIEW_RECORD) for view in current]
        records += [(path.location, PATH_RECORD) for path in audited if path.root == root]
        installer = audit_installer(root, area, any(_is_recent(*record) for record in records))
        if installer.verdict != "match":
            results.append(installer)
    shown = [path for view in (*current, *earlier) for path in members[view].values()]
    results = [result for result in results if scope.whole or result.verdict == "mismatch"]
    if scope.view and all(result.verdict == "match" for result in results):
        named = [path.path for path in audited if path.path in scope.named]
        results = list(_not_held(scope.view, members[scope.view], named)) or results
    return results, shown


def _not_held(view: str, members: Collection[str], named: Sequence[str]) -> Iterator[Result]:
    """Yield an inconclusive result if `view` lacks a path that was compared in the view's area.

    The area also has the paths of other views and of earlier releases.
    """
    if absent := [path for path in named if path not in members]:
        reason = f"it does not hold {', '.join(absent)}, which only lies in the same area; "
        reason += "`store diff VIEW` shows how the view differs from your recipes"
        yield Result(os.path.basename(view), view, "generated", "inconclusive", reason)


def _unrecorded(root: str) -> Iterator[Result]:
    """Yield an inconclusive result if `root` looks exported or published, but has no metadata."""
    if names := [name for name in _ENTRANCES if os.path.lexists(f"{root}/{name}")]:
        reason = f"it has {names[0]}, but no record of an export or an area to check that by"
        yield Result(os.path.basename(root), root, "generated", "inconclusive", reason)


def _views_of(root: str, scope: AuditScope, is_area: bool) -> tuple[list[str], list[str]]:
    """Return the merged prefixes in `root`: those that users reach by name, and older versions.

    `is_area` says that `root` is a published directory, and not an export.
    """
    if scope.view or not is_area:
        return [scope.view or root], []
    named, versions = (
        list(filter(os.path.isdir, (f"{root}/{top}/{name}" for name in names_in(f"{root}/{top}"))))
        for top in (VIEWS, VERSIONS)
    )
    reached = set(map(os.path.realpath, named))
    return named, [version for version in versions if version not in reached]


def _current_views(
    views: Mapping[str, Mapping[str, StorePath]], scope: AuditScope, covered: Collection[str]
) -> Iterator[Result]:
    """Audit each merged prefix in `views`, since forged metadata could hide what one holds.

    A matching view is reported only if it holds a path that the user named. If no view holds that
    path, a view that holds another path of the same name is reported.
    """
    unshown = set(scope.named) - {path for members in views.values() for path in members}
    names = set(map(name_of, unshown))
    for view, members in views.items():
        result = audit_view(view)
        if result.verdict != "match":
            yield result
        elif scope.view or any(p in scope.named or name_of(p) in names for p in members):
            if others := [path for path in members if path not in covered]:
                reason = f"it also holds {', '.join(others)}, which this audit does not cover; "
                reason += "name those too, or give another view to --against"
                result = msgspec.structs.replace(result, verdict="inconclusive", reason=reason)
            yield result


def _members(view: str) -> dict[str, StorePath]:
    """Return the store paths of the merged prefix `view`, or none if its metadata is unreadable."""
    with contextlib.suppress(StoreError, OSError):
        return members_of(os.path.realpath(view), read_tree_record(view))
    return {}


def _is_recent(directory: str, record: str) -> bool:
    with contextlib.suppress(StoreError, OSError):
        return read_tree_record(directory, record).writer == writer()
    return False
