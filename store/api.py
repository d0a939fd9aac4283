"""The Python API. Each command is one of these calls, with its result printed.

with Context() as context:
    (path,) = realise(context, Request(["py3-torch"]))
    print(path.location)
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import InputError, suggest
from derivations.plan import plan
from derivations.platforms import RULES
from store.context import Context as Context
from store.errors import StoreError
from store.objects.names import platform_of, store_path_in, version_of
from store.objects.path import StorePath, list_paths

if TYPE_CHECKING:
    from store.cache.results import Transfer

Target = Step | StorePath


class Request(msgspec.Struct, frozen=True):
    """`names` are `NAME`, `NAME@VERSION` or store paths; `overrides` are `PKG.OPTION=VALUE`."""

    names: Sequence[str]
    platform: str = ""
    overrides: Sequence[str] = ()


def resolve(context: Context, request: Request) -> list[Target]:
    """A step for each name of a recipe, and a store path for each other name. Builds nothing."""
    found: dict[str, Target] = {}
    for name in request.names:
        if path := _named_path(context, name, request.platform):
            found[name] = path
    names = [name for name in request.names if name not in found]
    if names:
        steps = plan(context.catalogue, names, request.platform, request.overrides)
        found |= zip(names, steps, strict=True)
    return [found[name] for name in request.names]


def all_steps(context: Context, request: Request) -> list[Step]:
    """The steps of the recipes that are named and of all they depend on, dependencies first."""
    return closure(target for target in resolve(context, request) if isinstance(target, Step))


def realise(context: Context, request: Request) -> list[StorePath]:
    """Make the paths exist: from the configured caches where they have them, else by building."""
    return realise_targets(context, resolve(context, request))


def realise_targets(context: Context, targets: Sequence[Target]) -> list[StorePath]:
    missing, made = steps_to_build(context, [t for t in targets if isinstance(t, Step)])
    if missing:
        from store.build.schedule import make_all

        make_all(context, missing, made)
    return [made[target] if isinstance(target, Step) else target for target in targets]


def existing(context: Context, request: Request) -> list[StorePath]:
    """The paths, which must have been realised."""
    paths = []
    for name, target in zip(request.names, resolve(context, request), strict=True):
        if (path := context.store.find(target.path)) is None:
            raise InputError(
                "not-realised", f"{target.path} is not in the store", f"run `store realise {name}`"
            )
        paths.append(path)
    return paths


def missing_steps(
    context: Context, roots: Sequence[Step]
) -> tuple[list[Step], dict[Step, StorePath]]:
    """What must be made for `roots`, dependencies first, and the paths at which that stops."""
    made: dict[Step, StorePath] = {}
    missing: set[Step] = set()
    pending = list(roots)
    while pending:
        if (step := pending.pop()) not in made and step not in missing:
            if path := context.store.find(step.path):
                made[step] = path
            else:
                missing.add(step)
                pending += step.needs()
    return [step for step in closure(roots) if step in missing], made


def steps_to_build(
    context: Context, roots: Sequence[Step]
) -> tuple[list[Step], dict[Step, StorePath]]:
    """Like `missing_steps`, after pulling all that the configured caches can give."""
    missing, made = missing_steps(context, roots)
    if not missing or not context.settings.pull_from:
        return missing, made
    from store.cache.substitute import substitute

    substitute(context, roots)
    return missing_steps(context, roots)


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
    from store.cache.push import push_paths

    paths, steps = existing(context, request), []
    if sources or build_requires:
        steps = all_steps(context, request)
    tools = [path for step in steps if build_requires and (path := context.store.find(step.path))]
    done = push_paths(
        context,
        list({path.path: path for path in [*tools, *paths]}.values()),
        to,
        key,
        sources_of=steps if sources else (),
        repair=repair,
        replace=replace,
    )
    return msgspec.structs.replace(done, paths=tuple(path.location for path in paths))


def pull(
    context: Context, request: Request, urls: Sequence[str] = (), trust: Sequence[str] = ()
) -> "Transfer":
    """Take paths from caches. `urls` and the public key files `trust` default to the settings.

    A name may also be a store path of any root, or one that only the cache knows.
    """
    from store.cache.lookup import Caches
    from store.cache.pull import pull_paths

    caches = Caches(context, urls, trust)
    found: dict[str, str] = {}
    for name in request.names:
        if path := store_path_in(name):
            found[name] = path
        elif "/" not in name and not context.catalogue.has(name.partition("@")[0]):
            if (path := caches.named(name)) and request.platform in ("", platform_of(path)):
                found[name] = path
            elif caches.failures:
                raise next(iter(caches.failures.values()))
    rest = [name for name in request.names if name not in found]
    targets = resolve(context, msgspec.structs.replace(request, names=rest))
    for name, target in zip(rest, targets, strict=True):
        found[name] = target.path
        if isinstance(target, Step) and not (request.overrides or context.store.peek(target.path)):
            found[name] = caches.by_any_rules(target)
    return pull_paths(context, [found[name] for name in request.names], caches)


def fetch(context: Context, request: Request) -> list[str]:
    """Download all that building the names from nothing takes, and return the cached files."""
    from concurrent.futures import ThreadPoolExecutor

    from store.fetch.packages import PARALLEL_DOWNLOADS, downloads_of

    steps = all_steps(context, request)
    if context.settings.pull_from:
        from store.cache.sources import pull_sources

        pull_sources(context, steps)
    calls = [call for step in steps for call in downloads_of(context, step)]
    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool, context.cancelling(pool):
        return list(dict.fromkeys(pool.map(lambda call: call(), calls)))


def log_files(context: Context, request: Request) -> list[str]:
    """The log of each build. After early cutoff, that of the build which was reused."""
    files = []
    for target in resolve(context, request):
        found = context.store.peek(target.path)
        paths = [found.manifest.provenance.reused if found else "", target.path]
        logs = (context.store.log_file(path) for path in paths if path)
        if (file := next(filter(os.path.exists, logs), None)) is None:
            raise StoreError(
                "no-log",
                f"{target.path} has no log, as no script has run for it on this machine",
                f"`store show {target.name}` says how it was made",
            )
        files.append(file)
    return files


def names_folder(context: Context, name: str) -> bool:
    """For commands that take both: a recipe's name wins over a folder of that name."""
    return os.path.isdir(name) and ("/" in name or not context.catalogue.has(name))


def _named_path(context: Context, name: str, platform: str) -> StorePath | None:
    """A store path given as such or, where no recipe has the name, one added or in an area."""
    if "/" in name:
        for text in (name, os.path.realpath(name)):
            if (relative := store_path_in(text)) and (path := context.store.find(relative)):
                return path
        known = (path.location for path in list_paths(context.store.root))
        raise InputError(
            "unknown-path",
            f"{name} is not a path of the store {context.store.root}",
            suggest(name, known, "see `store list`; a recipe's folder goes after --recipes"),
        )
    bare, _, version = name.partition("@")
    if context.catalogue.has(bare):
        return None
    store = context.store
    paths = {p.path: p for root in (*store.areas[::-1], store.root) for p in list_paths(root)}
    named = [
        path
        for path in paths.values()
        if path.name == bare
        and version in ("", version_of(path.path))
        # In the store, what a recipe once gave may be stale: its name needs that recipe.
        and (store.in_areas(path.path) or path.manifest.derivation.added)
    ]
    named = [path for path in named if platform_of(path.path) == platform] or named
    # The same version, made again after an upgrade, takes the name over.
    current = {version_of(path.path) for path in named if path.platform.rules == RULES}
    named = [p for p in named if p.platform.rules == RULES or version_of(p.path) not in current]
    if len(named) > 1:
        listed = "".join(f"\n  {path.location}" for path in named)
        raise InputError("ambiguous", f"{name} could be any of:{listed}", "give the store path")
    return store.find(named[0].path) if named else None
