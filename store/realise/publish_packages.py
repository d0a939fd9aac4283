"""Publish packages by name: from their recipes, or from a cache."""

from collections.abc import Sequence

from derivations.errors import Error
from store.base.name_checks import check_label
from store.build.build_missing_paths import make_all
from store.build.options import BuildOptions
from store.cache.transfer.name_lookup import cached_dependencies, named_paths
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.pull import pull_paths
from store.context import Context
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import name_of
from store.publish import publish_closures
from store.publish.destination import Destination
from store.publish.plan import Wanted
from store.publish.report import Published
from store.realise.push_packages import build_tools
from store.realise.realise import realise_to_ship
from store.realise.resolve_names import Request, all_steps, existing, project_named_by, stored_among
from store.stage.find_bubblewrap import bubblewrap_step

_NO_SANDBOX = "the area gets no bubblewrap, so whoever builds on it needs their own or a registry"


def publish(
    context: Context,
    request: Request,
    destination: Destination,
    view: str = "",
    *,
    build_requires: bool = False,
    dry_run: bool = False,
    urls: Sequence[str] = (),
    trust: Sequence[str] = (),
) -> Published:
    """Build or pull the named packages, and publish them and their dependencies to `destination`.

    `view` names a merged prefix there that is switched to them. With `urls`, the names are looked
    up in those binary caches and nothing is built. The public key files `trust` default to the
    settings.
    """
    # Bad arguments must not wait for a build.
    if view:
        check_label(view, "a view")
    destination.area(destination.published)
    if urls:
        goals, tools, project = _from_caches(context, request, urls, trust, build_requires)
        wanted = Wanted(goals, view, tools, project=project)
    else:
        goals = (existing if dry_run else realise_to_ship)(context, request)
        if build_requires and not dry_run:
            _import_bubblewrap(context)
        tools = build_tools(context, request) if build_requires else []
        steps, project = all_steps(context, request), project_named_by(context, request)
        wanted = Wanted(goals, view, tools, steps, project)
    return publish_closures.publish(destination, wanted, dry_run)


def _import_bubblewrap(context: Context) -> None:
    """Put bubblewrap into the store, to be published for builders who have none of their own."""
    if not context.store.acquire((step := bubblewrap_step()).path):
        try:
            make_all(context, [step], {}, BuildOptions())
        except Error as error:
            context.stop_if_cancelled()
            context.reporter.warn(f"{_NO_SANDBOX}: {error.message}")


def _from_caches(
    context: Context,
    request: Request,
    urls: Sequence[str],
    trust: Sequence[str],
    build_requires: bool,
) -> tuple[list[StorePath], list[StorePath], str]:
    """Pull the packages of `request` by name from the binary caches `urls`, to publish them.

    Returns the paths, their build tools, and the project's name if the request names one project.
    It reads none of their recipes and runs nothing. Raises CacheError.
    """
    caches = Caches(context, urls, trust)
    goals = [path for name in request.names for path in named_paths(caches, name, request.platform)]
    # A name must lead to a signed path even if the store has that already.
    for path in goals:
        caches.offer(path)
    tools = []
    if build_requires:
        sandbox = bubblewrap_step().path
        if sandbox not in (tools := cached_dependencies(caches, [*goals, sandbox])):
            context.reporter.warn(f"{_NO_SANDBOX}; realise and push `bubblewrap` to add it")
    pull_paths(context, [*goals, *tools], caches)
    first, *more = (name.partition("@")[0] for name in request.names)
    is_project = not more and "/" not in first and list(map(name_of, goals)) != [first]
    return stored_among(context, goals), stored_among(context, tools), first if is_project else ""
