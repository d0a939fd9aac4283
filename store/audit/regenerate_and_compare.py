"""Audit the files that the store generates, such as launchers, by generating them again.

The list of generated files that is stored beside them is not signed, so it is only trusted to say
what to generate.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from derivations.errors import Error
from derivations.file_tree import Tree
from store.audit.results import Result, damage_found
from store.base.detect_directory_kind import VIEW_RECORD, kind_of
from store.export.package_init_scripts import profile_files
from store.export.plan_top_directory import plan_view
from store.objects.generated_trees import TreeRecord, listing, read_tree_record, writer
from store.objects.manifest import PLACE_FILE
from store.objects.old_formats.read_old_store_paths import read_path_record
from store.objects.published_area import INSTALL_FILE, VERSIONS, Area, read_area
from store.objects.relocate import generated_files
from store.objects.store_path import StorePath, closure_of
from store.publish.install_script import install_script, installed_script
from store.publish.link_view_to_baseline import BaseView, base_of, over_base
from store.publish.reuse_published_paths import Placed
from store.verify.check_views import members_of, scan_view
from store.verify.compare_files import Damage, Scan

_OTHER_RELEASE = (
    "another release generated its files, and this one would write others; "
    "audit with that release, or export or publish it afresh"
)
_Answer = Callable[..., Result]


class _ForgedError(Exception):
    """Raised if a stored list of generated files has something that we would not have written."""


def audit_path(path: StorePath) -> Result:
    """Check that the files generated for `path`, such as launchers, are what we would write."""
    return _answering(path.name, path.location, partial(_path_result, path))


def audit_view(location: str) -> Result:
    """Check that the exported or published merged prefix at `location` is what we would write."""
    return _answering(os.path.basename(location), location, partial(_view_result, location))


def audit_installer(root: str, area: Area, is_recent: bool) -> Result:
    """Compare the install.sh of the published directory `root` with what we would write for it.

    `is_recent` says that this release of `store` has published there, so the two must be equal.
    """
    result = partial(Result, INSTALL_FILE, f"{root}/{INSTALL_FILE}", "generated")
    if (script := installed_script(root)) == install_script(area):
        return result("match")
    if script is not None and not is_recent:
        return result("inconclusive", _OTHER_RELEASE)
    damage = Damage(root, INSTALL_FILE, "missing" if script == b"" else "changed")
    return _mismatch(result, [damage])


def _answering(name: str, location: str, audit: Callable[[_Answer], Result]) -> Result:
    result = partial(Result, name, location, "generated")
    try:
        return audit(result)
    except _ForgedError as error:
        return result("mismatch", str(error))
    except (Error, OSError) as error:
        return result("inconclusive", f"its generated files cannot be planned again: {error}")


def _path_result(path: StorePath, result: _Answer) -> Result:
    references = [path.dependency(used) for used in path.manifest.references]
    elsewhere = {used.name: used.location for used in references if used.root != path.root}
    area, record = read_area(path.root), read_path_record(path)
    prefix = _prefix_of(path, elsewhere, area)
    plan = generated_files(path.location, path.manifest, path.tree, references, elsewhere)
    if area or kind_of(path.root) == "export":
        plan |= profile_files(path, references, elsewhere, area.prefix if area else "")
    if damage := list(_differences(path.location, record.tree, listing(plan))):
        return _unplanned(result, record, damage)
    if os.path.realpath(prefix or "/") == os.path.realpath(path.root):
        return result("match")
    if os.path.exists(f"{prefix}/{path.path}"):
        reason = f"it was written for {prefix}, and so uses the files that lie there; audit those"
        return result("inconclusive", reason)
    return result("match", f"it was written for {prefix}, and must lie there when it is used")


def _prefix_of(path: StorePath, elsewhere: Mapping[str, str], area: Area | None) -> str:
    """Return the root directory for which the absolute paths in the files of `path` were written.

    `elsewhere` locates its dependencies below other roots, and `area` is where it is published.
    """
    where = {used.name: used.path for used in (*path.manifest.references, path.reference)}
    prefixes = {area.prefix} if area else set()
    for name, value in path.site_values.items():
        is_sound = name in where and value.endswith(f"/{where[name]}")
        if is_sound and name not in elsewhere:
            prefixes.add(value.removesuffix(f"/{where[name]}"))
        if not is_sound or value != elsewhere.get(name, value) or len(prefixes) > 1:
            raise _ForgedError(f"its {PLACE_FILE} points its embedded prefixes to {value}")
    return prefixes.pop() if prefixes else path.root


def _view_result(location: str, result: _Answer) -> Result:
    view, scan = os.path.realpath(location), Scan(own=False)
    scan_view(scan, view)
    scan.wait()
    if damage := [found for found in scan.damage if found.problem != "dependency"]:
        reason = f"{damage[0].path} is not what its own record says"
        return result("mismatch", reason, differences=damage_found(damage))
    if scan.damage:
        return result("inconclusive", scan.damage[0].detail)
    record = read_tree_record(view)
    try:
        planned, base = _planned_view(view, record)
    except _ForgedError:
        if record.writer != writer():
            return result("inconclusive", _OTHER_RELEASE)
        raise
    if damage := list(_differences(view, record.tree, planned)):
        return _unplanned(result, record, damage)
    if base and (below := audit_view(os.path.join(view, base.location))).verdict != "match":
        reason = f"it shares directories with {base.location}: {below.reason}"
        return result(below.verdict, reason, differences=below.differences)
    return result("match")


def _planned_view(view: str, record: TreeRecord) -> tuple[Tree, BaseView | None]:
    """Generate again the listing of the exported or published merged prefix at `view`.

    Also returns the other published prefix that it links into, if any.
    """
    members = members_of(view, record)
    is_export = os.path.basename(os.path.dirname(view)) != VERSIONS
    locations = {name: record.locations[name] for name in members}
    for name, place in locations.items():
        if place not in ([name] if is_export else [f"../../{name}", members[name].location]):
            raise _ForgedError(f"its record puts {name} at {place}")

    def member(name: str) -> StorePath:
        if name not in members:
            raise _ForgedError(f"its record lacks {name}")
        return members[name]

    goals = list(map(member, record.roots))
    closure = closure_of(goals, lambda path, reference: member(reference.path))
    bases = base_of(record.locations)
    if not goals or len(bases) > 1 or len(closure) + len(bases) != len(record.locations):
        raise _ForgedError("its record lists other paths than its packages need")
    plan = plan_view(goals, closure, locations, record.project)
    base = None
    for area, (name,) in bases.items():
        below = read_tree_record(os.path.join(view, area, name))
        if is_export or base_of(below.locations):
            raise _ForgedError(f"it cannot share directories with {area}/{name}")
        base = BaseView(area, name, below.tree)
        plan = over_base(
            base, plan, goals, [Placed(p, p.root) for p in closure], locations, record.project
        )
    del plan[VIEW_RECORD]
    return listing(plan), base


def _differences(directory: str, found: Tree, planned: Tree) -> Iterator[Damage]:
    for name in sorted({*found, *planned}):
        if name not in planned:
            yield Damage(directory, name, "extra")
        elif name not in found:
            yield Damage(directory, name, "missing")
        elif found[name] != planned[name]:
            yield Damage(directory, name, "changed")


def _unplanned(result: _Answer, record: TreeRecord, damage: list[Damage]) -> Result:
    if record.writer != writer():
        return result("inconclusive", _OTHER_RELEASE)
    return _mismatch(result, damage)


def _mismatch(result: _Answer, damage: list[Damage]) -> Result:
    reason = "it is not what this release generates"
    return result("mismatch", reason, differences=damage_found(damage))
