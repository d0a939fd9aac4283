"""The Python API. Each command is one of these calls, with its result printed.

with Context() as context:
    (path,) = realise(context, Request(["py3-torch"]))
    print(path.location)
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from derivations.derivation import Step
from store.context import Context, map_threads
from store.objects.names import platform_of, store_path_in
from store.realise.realise import realise
from store.realise.resolve import Request, all_steps, existing, resolve
from store.settings import Settings, load_settings

if TYPE_CHECKING:
    from store.cache.results import Transfer

__all__ = ["Context", "Request", "Settings", "fetch", "load_settings", "pull", "push", "realise"]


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
    tools = [path for step in steps if build_requires and (path := context.store.use(step.path))]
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
    from store.fetch.packages import PARALLEL_DOWNLOADS, downloads_of

    steps = all_steps(context, request)
    if context.settings.pull_from:
        from store.cache.sources import pull_sources

        pull_sources(context, steps)
    calls = [call for step in steps for call in downloads_of(context, step)]
    return list(dict.fromkeys(map_threads(context, lambda call: call(), calls, PARALLEL_DOWNLOADS)))
