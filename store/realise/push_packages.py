"""Send packages to a signed cache, under their names."""

from collections import defaultdict
from collections.abc import Sequence

from store.cache.format.signed_records import PushRecord
from store.cache.transfer.push import push_paths
from store.cache.transfer.summary import Transfer
from store.context import Context
from store.objects.store_path import StorePath
from store.realise.resolve_names import (
    Request,
    all_steps,
    existing,
    owner_of,
    stored_among,
    with_projects_expanded,
)
from store.stage.find_bubblewrap import bubblewrap_step


def push(
    context: Context,
    request: Request,
    to: str = "",
    key: str = "",
    *,
    sources: bool = False,
    build_requires: bool = False,
    repair: bool = False,
    replace: bool = False,
) -> Transfer:
    """Upload built packages to the binary cache `to`, signed with `key`.

    Both default to the settings.
    """
    paths = existing(context, request)
    return push_paths(
        context,
        paths,
        to,
        key,
        names=_names_to_push(context, request, paths),
        tools=build_tools(context, request) if build_requires else [],
        steps=all_steps(context, request),
        sources=sources,
        repair=repair,
        replace=replace,
    )


def build_tools(context: Context, request: Request) -> list[StorePath]:
    """Return the request's dependencies of every kind and bubblewrap, where the store has them."""
    steps = [*all_steps(context, request), bubblewrap_step()]
    return stored_among(context, [step.path for step in steps])


def _names_to_push(
    context: Context, request: Request, paths: Sequence[StorePath]
) -> dict[str, list[PushRecord]]:
    """Return what to write in a binary cache so that the pushed `paths` can be pulled by name.

    There is an entry for each package's name, and one for the project if `request` names it.
    """
    project, names = context.catalogue.project, defaultdict[str, list[PushRecord]](list)
    for path in paths:
        owner = owner_of(context, path.name)
        record = PushRecord((path.path,), project=owner, project_id=project.id if owner else "")
        names[path.name].append(record)
    if project.is_named_by(with_projects_expanded(context, request).names):
        packages = tuple(dict.fromkeys(path.path for path in paths))
        names[project.title] = [PushRecord(packages, project=project.title, project_id=project.id)]
        if not project.name:
            text = f"{project.path} has no `name`, so the cache calls the project {project.title}"
            context.reporter.event("push", text)
    return names
