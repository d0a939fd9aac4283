"""The Python API: a function for each command. docs/python.md is its manual.

What is not needed to find a path is imported at its first use.
"""

import importlib
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from derivations.recipes.schema import recipe_schema as schema
from store.base.labels import check_label
from store.build.options import Cluster
from store.context import Context, map_threads
from store.progress import LineReporter, Reporter
from store.realise.project_lock import accept
from store.realise.realise import realise
from store.realise.resolve import Request, all_steps, existing, project_named_by, resolve
from store.realise.resolve import log_files as log
from store.settings import Settings, load_settings

__all__ = [
    "AuditOptions", "Cluster", "Context", "Destination", "Limits", "LineReporter", "Reporter",
    "Repository", "Request", "Retention", "Selection", "Settings", "accept", "add", "add_roots",
    "audit", "bump", "cache_copy", "cache_list", "cache_prune", "cache_verify", "develop", "diff",
    "doctor", "explain", "export", "fetch", "forecast", "gc", "gc_paths", "graph", "init", "keygen",
    "list_paths", "list_recipes", "list_roots", "load_settings", "lock", "log", "new", "path",
    "provenance", "publish", "pull", "push", "realise", "remove_roots", "repair", "retire", "run",
    "sbom", "schema", "shell", "show", "verify", "why",
]  # fmt: skip

if TYPE_CHECKING:
    from store.audit.audit import AuditOptions, audit
    from store.author.bump import bump
    from store.author.develop import develop
    from store.author.init import init
    from store.author.new import new
    from store.build.add import add_tree as add
    from store.cache.format.keys import generate_key as keygen
    from store.cache.transfer.results import Transfer
    from store.cache.upkeep.copy import copy as cache_copy
    from store.cache.upkeep.list_and_verify import list_cache as cache_list
    from store.cache.upkeep.list_and_verify import verify_cache as cache_verify
    from store.cache.upkeep.prune import Retention
    from store.cache.upkeep.prune import prune as cache_prune
    from store.doctor.run_checks import examine as doctor
    from store.explain.diff import diff
    from store.explain.forecast import forecast
    from store.explain.graph import graph_of as graph
    from store.explain.graph import why
    from store.explain.inventory import recipe_rows as list_recipes
    from store.explain.inventory import show
    from store.explain.inventory import stored_rows as list_paths
    from store.explain.provenance import provenance
    from store.explain.rebuild_causes import explain
    from store.explain.sbom import sbom
    from store.export.write import Export
    from store.gc.choose_garbage import Limits
    from store.gc.collect import collect as gc
    from store.gc.collect import remove_paths as gc_paths
    from store.gc.roots import add_roots, list_roots, remove_roots
    from store.lock.write import lock
    from store.publish.cvmfs import Repository
    from store.publish.destination import Destination
    from store.publish.report import Published
    from store.publish.retire import Selection, retire
    from store.realise.build_shell import shell
    from store.realise.run import run
    from store.verify.check import verify
    from store.verify.repair import repair
else:

    def __getattr__(name):
        """Run the import above that gives `name`, so that this file lists each only once."""
        pattern = rf"(?m)^    from (\S+) import (?:\w+, )*(?:(\w+) as )?{name}(?:,|$)"
        if name in __all__ and (found := re.search(pattern, __loader__.get_source(__name__))):
            return getattr(importlib.import_module(found[1]), found[2] or name)
        raise AttributeError(f"module 'store.api' has no attribute {name!r}")


class Location(msgspec.Struct, frozen=True):
    name: str
    path: str
    exists: bool


def path(context: Context, request: Request) -> list[Location]:
    """Where each name's path lies, or would be made. Builds nothing."""
    store, targets = context.store, resolve(context, request)
    return [Location(t.name, store.location_of(t.path), bool(store.peek(t.path))) for t in targets]


def export(
    context: Context, request: Request, to: str, prefix: str = "", link: bool = False
) -> "Export":
    """Realise the names, and write their closure to `to` for use at `prefix`."""
    from store.export import destination, write

    is_image = destination.check_destination(context, to, prefix)[0].endswith(".oci.tar")
    roots = realise(context, request)
    platform = roots[0].platform
    base = realise(context, Request(platform.base, platform.name)) if is_image else []
    return write.export(
        context, roots, to, prefix, link, base=base, project=project_named_by(context, request)
    )


def publish(
    context: Context,
    request: Request,
    destination: "Destination",
    view: str = "",
    *,
    build_requires: bool = False,
    dry_run: bool = False,
    urls: Sequence[str] = (),
    trust: Sequence[str] = (),
) -> "Published":
    """Realise the names, and add their closure to an area. `view` is switched to them.

    With `urls`, the names are those of these caches, and nothing is built. The public key files
    `trust` default to the settings.
    """
    from store.publish import sync
    from store.realise import shipping

    # Bad arguments must not wait for a build.
    if view:
        check_label(view, "a view")
    destination.area(destination.published)
    if urls:
        roots, tools, project = shipping.from_caches(context, request, urls, trust, build_requires)
        wanted = sync.Wanted(roots, view, tools, project=project)
    else:
        roots = (existing if dry_run else realise)(context, request)
        if build_requires and not dry_run:
            shipping.import_bubblewrap(context)
        tools = shipping.build_tools(context, request) if build_requires else []
        steps, project = all_steps(context, request), project_named_by(context, request)
        wanted = sync.Wanted(roots, view, tools, steps, project)
    return sync.publish(destination, wanted, dry_run)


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
) -> "Transfer":
    """Send realised paths to a cache. `to` and the key file `key` default to the settings."""
    from store.cache.transfer.push import push_paths
    from store.realise.shipping import build_tools, names_to_push

    paths = existing(context, request)
    return push_paths(
        context,
        paths,
        to,
        key,
        names=names_to_push(context, request, paths),
        tools=build_tools(context, request) if build_requires else [],
        steps=all_steps(context, request),
        sources=sources,
        repair=repair,
        replace=replace,
    )


def pull(
    context: Context, request: Request, urls: Sequence[str] = (), trust: Sequence[str] = ()
) -> "Transfer":
    """Take paths from caches. `urls` and the public key files `trust` default to the settings.

    A name may also be a store path of any root, or one that only the cache knows. From then on,
    a name that has no recipe means what was pulled.
    """
    from store.cache.transfer.lookup import Caches
    from store.realise.shipping import pull_names

    return pull_names(context, request, Caches(context, urls, trust))


def fetch(context: Context, request: Request) -> list[str]:
    """Download all that building the names from nothing takes, and return the cached files."""
    from store.fetch.packages import PARALLEL_DOWNLOADS, downloads_of

    steps = all_steps(context, request)
    if context.settings.pull_from:
        from store.cache.transfer.sources import pull_sources

        pull_sources(context, steps)
    calls = [call for step in steps for call in downloads_of(context, step)]
    return list(dict.fromkeys(map_threads(context, lambda call: call(), calls, PARALLEL_DOWNLOADS)))
