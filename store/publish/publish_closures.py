"""Copy built store paths, with their dependencies, to a shared directory or to CVMFS."""

import os
import stat

from store.base import disk
from store.base.name_checks import check_label
from store.export.package_init_scripts import tool_file_warnings
from store.objects.generated_trees import TreePlan
from store.objects.private_content_checks import require_shippable
from store.objects.published_area import VIEWS
from store.publish.cvmfs_limits import check_for_cvmfs
from store.publish.destination import Destination
from store.publish.plan import Plan, Wanted
from store.publish.remember_published_areas import describe_loss, lost_releases, remember
from store.publish.report import Published
from store.publish.reuse_published_paths import other_references
from store.views.choose_gpu_backend import omissions, split_by_backend

_FOR_OTHERS = stat.S_IROTH | stat.S_IXOTH


def publish(destination: Destination, wanted: Wanted, dry_run: bool = False) -> Published:
    """Write to `destination` whatever of `wanted` it lacks. It can be run again if it fails."""
    context, layouts, warned = destination.context, dict[str, TreePlan](), set[str]()
    if wanted.view:
        check_label(wanted.view, "a view")
    closure = context.store.closure([*wanted.goals, *wanted.tools])
    require_shippable(closure, wanted.steps, "published")

    def make_plan(directory: str) -> Plan:
        plan = Plan(destination, directory, wanted, layouts)
        warnings = plan.conflicts() + tool_file_warnings(copy.path for copy in plan.new)
        if plan.views:
            members = context.store.closure(wanted.goals)
            warnings += omissions(wanted.goals, split_by_backend(wanted.goals, members))
        warnings += _baseline_warnings(destination, plan) + _permission_warnings(plan)
        if plan.on_cvmfs and not plan.is_empty:
            warnings += check_for_cvmfs(plan, plan.on_cvmfs, wanted.view)
        for warning in warnings:
            if warning not in warned:
                warned.add(warning)
                context.reporter.warn(warning)
        return plan

    plan = destination.change(make_plan, dry_run)
    if not dry_run:
        remember(context.store, destination.directory, plan.area, replaced=wanted.view)
        for release in lost_releases(context.store, destination.directory, plan.area):
            context.reporter.warn(f"{plan.prefix}: {describe_loss(release)}")
    return Published(
        plan.prefix,
        not plan.is_empty,
        [plan.placed[goal.path].location for goal in wanted.goals],
        wanted.view and f"{plan.prefix}/{VIEWS}/{wanted.view}",
        plan.packages,
    )


def _baseline_warnings(destination: Destination, plan: Plan) -> list[str]:
    """Return a warning for each reference area that `plan` copies from, as it is no baseline."""
    copied_from = {copy.path.root for copy in plan.new}
    return [
        f"{area} is not a baseline of {plan.prefix}, so its store paths are copied; "
        "to link to them instead, publish to a new area"
        for area in other_references(destination.context.store, destination.directory, plan.old)
        if area in copied_from
    ]


def _permission_warnings(plan: Plan) -> list[str]:
    """Return a warning if other users will not be able to read what `plan` writes."""
    if plan.is_empty:
        return []
    if (mask := disk.umask()) & _FOR_OTHERS:
        return [
            f"your umask is {mask:03o}, so others cannot read what this writes to {plan.prefix}; "
            "to let all users read an area, publish it with the umask 022"
        ]
    if os.path.isdir(plan.directory) and ~os.stat(plan.directory).st_mode & _FOR_OTHERS:
        return [f"others cannot read {plan.prefix}; `chmod -R a+rX` opens it to all users"]
    return []
