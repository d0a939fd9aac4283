"""Gather the paths that `push`, `pull` and `publish` move."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from derivations.derivation import Step
from derivations.errors import Error, InputError, suggest
from store.build.make_all import make_all
from store.build.options import BuildOptions
from store.cache.errors import CacheError
from store.cache.format.records import PushRecord
from store.cache.transfer.lookup import Caches
from store.cache.transfer.name_lookup import cached_dependencies, named_paths, path_by_any_rules
from store.cache.transfer.pull import pull_paths
from store.cache.transfer.results import Transfer
from store.context import Context
from store.objects.named_paths import record_pulled
from store.objects.path import StorePath
from store.objects.path_text import name_of, store_path_in
from store.realise.resolve import Request, all_steps, owner_of, resolve
from store.stage.find_bubblewrap import bubblewrap_step

_NO_SANDBOX = "the area gets no bubblewrap, so whoever builds on it needs their own or a registry"


def build_tools(context: Context, request: Request) -> list[StorePath]:
    """What the store has of the dependencies of any kind, and of the sandbox."""
    steps = [*all_steps(context, request), bubblewrap_step()]
    return _present(context, [step.path for step in steps])


def import_bubblewrap(context: Context) -> None:
    """This machine may have the system's, but whoever builds on what we publish may not."""
    if not context.store.acquire((step := bubblewrap_step()).path):
        try:
            make_all(context, [step], {}, BuildOptions())
        except Error as error:
            context.stop_if_cancelled()
            context.reporter.warn(f"{_NO_SANDBOX}: {error.message}")


def from_caches(
    context: Context,
    request: Request,
    urls: Sequence[str],
    trust: Sequence[str],
    build_requires: bool,
) -> tuple[list[StorePath], list[StorePath], str]:
    """Pull the paths that have these names in the caches.

    Returns them, their build tools, and the name if it is one project's.
    Reads no recipe of theirs and runs nothing. Raises CacheError.
    """
    caches = Caches(context, urls, trust)
    roots = [path for name in request.names for path in named_paths(caches, name, request.platform)]
    # A name must lead to a signed path even if the store has that already.
    for path in roots:
        caches.offer(path)
    tools = []
    if build_requires:
        sandbox = bubblewrap_step().path
        if sandbox not in (tools := cached_dependencies(caches, [*roots, sandbox])):
            context.reporter.warn(f"{_NO_SANDBOX}; realise and push `bubblewrap` to add it")
    pull_paths(context, [*roots, *tools], caches)
    first, *more = (name.partition("@")[0] for name in request.names)
    is_project = not more and "/" not in first and list(map(name_of, roots)) != [first]
    return _present(context, roots), _present(context, tools), first if is_project else ""


def names_to_push(
    context: Context, request: Request, paths: Sequence[StorePath]
) -> dict[str, list[PushRecord]]:
    """A push for the name of each of `paths`, and for the project if they are its packages."""
    project, names = context.catalogue.project, defaultdict[str, list[PushRecord]](list)
    for path in paths:
        names[path.name].append(PushRecord((path.path,), project=owner_of(context, path.name)))
    if project.is_named_by(request.names):
        packages = tuple(dict.fromkeys(path.path for path in paths))
        names[project.title] = [PushRecord(packages, project=project.title)]
        if not project.name:
            text = f"{project.path} has no `name`, so the cache calls the project {project.title}"
            context.reporter.event("push", text)
    return names


def pull_names(context: Context, request: Request, caches: Caches) -> Transfer:
    """Pull what the names mean: by their recipes, and else in the caches. Raises CacheError."""
    found: dict[str, Sequence[str]] = {}
    for name in request.names:
        if path := store_path_in(name):
            found[name] = [path]
        elif "/" not in name and not context.catalogue.has(name.partition("@")[0]):
            found[name] = _without_recipe(context, caches, name, request.platform)
    rest = [name for name in request.names if name not in found]
    targets = resolve(context, msgspec.structs.replace(request, names=rest))
    for name, target in zip(rest, targets, strict=True):
        found[name] = [target.path]
        if isinstance(target, Step) and not (request.overrides or context.store.peek(target.path)):
            found[name] = [path_by_any_rules(caches, target)]
    done = pull_paths(context, [path for name in request.names for path in found[name]], caches)
    if context.store.writable:
        record_pulled(context.store, {name: _present(context, own) for name, own in found.items()})
    return done


def _without_recipe(context: Context, caches: Caches, name: str, platform: str) -> Sequence[str]:
    try:
        return named_paths(caches, name, platform)
    except CacheError as error:
        if error.reason != "not-cached":
            raise
        hint = suggest(name, context.catalogue.names(), error.hint)
        raise InputError(
            "unknown-name", f"{error.message}, and no recipe has that name", hint
        ) from None


def _present(context: Context, paths: Sequence[str]) -> list[StorePath]:
    return list(filter(None, map(context.store.acquire, paths)))
