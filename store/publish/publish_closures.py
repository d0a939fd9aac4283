"""Publish closures to an area.

with Context() as context:
    roots = realise(context, Request(["py3-torch"]))
    publish(Destination(context, "/srv/area"), Wanted(roots, view="torch"))
"""

import os
import posixpath
import stat

from derivations.tree import Entry, Tree
from store.base import disk
from store.base.directory_kinds import AREA_RECORD
from store.base.name_checks import check_label
from store.export.profiles import tool_file_warnings
from store.objects.area import VERSIONS, VIEWS
from store.objects.generated import TreePlan, listing
from store.objects.shippable import require_shippable
from store.publish.cvmfs_limits import Hazards, meant_links, outer_catalogs
from store.publish.destination import Destination, OnCvmfs
from store.publish.known_areas import SEARCH_DEPTH, describe_loss, lost_releases, remember
from store.publish.plan import Plan
from store.publish.plan import Wanted as Wanted
from store.publish.report import Published
from store.views.backends import omissions, split_by_backend

_FOR_OTHERS = stat.S_IROTH | stat.S_IXOTH


def publish(destination: Destination, wanted: Wanted, dry_run: bool = False) -> Published:
    """Write what is missing, and nothing if all is there. Any failure can be met by a rerun."""
    context, layouts, warned = destination.context, dict[str, TreePlan](), set[str]()
    if wanted.view:
        check_label(wanted.view, "a view")
    closure = context.store.closure([*wanted.goals, *wanted.tools])
    require_shippable(closure, wanted.steps, "published")

    def make_plan(folder: str) -> Plan:
        plan = Plan(destination, folder, wanted, layouts)
        warnings = plan.conflicts() + tool_file_warnings(copy.path for copy in plan.new)
        if plan.layout:
            members = destination.context.store.closure(wanted.goals)
            warnings += omissions(wanted.goals, split_by_backend(wanted.goals, members))
        warnings += _reasons_it_is_closed(plan)
        if plan.on_cvmfs and not plan.is_empty:
            warnings += _check_for_cvmfs(plan, plan.on_cvmfs, wanted.view)
        for warning in warnings:
            if warning not in warned:
                warned.add(warning)
                context.reporter.warn(warning)
        return plan

    plan = destination.change(make_plan, dry_run)
    if not dry_run:
        remember(context.store, destination.folder, plan.area, replaced=wanted.view)
        for release in lost_releases(context.store, destination.folder, plan.area):
            context.reporter.warn(f"{plan.prefix}: {describe_loss(release)}")
    return Published(
        plan.prefix,
        not plan.is_empty,
        [plan.placed[goal.path].location for goal in wanted.goals],
        wanted.view and f"{plan.prefix}/{VIEWS}/{wanted.view}",
        plan.packages,
    )


def _reasons_it_is_closed(plan: Plan) -> list[str]:
    """A warning if other users will not be able to read what `plan` writes."""
    if plan.is_empty:
        return []
    if (mask := disk.umask()) & _FOR_OTHERS:
        return [
            f"your umask is {mask:03o}, so others cannot read what this writes to {plan.prefix}; "
            "to let all users read an area, publish it with the umask 022"
        ]
    if os.path.isdir(plan.folder) and ~os.stat(plan.folder).st_mode & _FOR_OTHERS:
        return [f"others cannot read {plan.prefix}; `chmod -R a+rX` opens it to all users"]
    return []


def _check_for_cvmfs(plan: Plan, cvmfs: OnCvmfs, view: str) -> list[str]:
    hazards = Hazards(cvmfs.limits)
    hazards.check_place(cvmfs.sub)
    new = [AREA_RECORD, *plan.files]
    for copy in plan.new:
        elsewhere = plan.place_of(copy).elsewhere
        links: Tree = {name: Entry("link", text) for name, text in elsewhere.items()}
        hazards.check_tree(copy.path.path, copy.path.tree, set(meant_links(copy.path)).__contains__)
        hazards.check_tree(f"{copy.path.path}/.store/deps", links, lambda name: False)
        new.append(copy.path.path)
    if plan.layout:
        tree = listing(plan.layout)
        meant = {c.path.tree[name].value for c in plan.in_view for name in meant_links(c.path)}
        hazards.check_tree(f"{VIEWS}/{view}", tree, lambda name: tree[name].value in meant)
        new += [f"{VERSIONS}/{plan.key}", f"{VIEWS}/{view}"]
    if cvmfs.root:
        names = [posixpath.join(cvmfs.sub, name) for name in new]
        for folder, entries in outer_catalogs(cvmfs.root, names, [cvmfs.sub]).items():
            hazards.check_catalog(f"/{folder}", entries, is_root=not folder)
    warnings = hazards.conclude()
    if plan.area.baselines and cvmfs.sub.count("/") >= SEARCH_DEPTH:
        warnings.append(
            f"this area lies more than {SEARCH_DEPTH} directories deep, so retiring its baseline "
            "from another store notices it only with --used-by"
        )
    return warnings + [
        f"the baseline {area} is not on CVMFS, so clients must have it mounted too"
        for area in plan.area.baselines
        if "/cvmfs/" not in area
    ]
