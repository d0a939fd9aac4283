"""Gather the paths that `publish` and `push` ship."""

from collections.abc import Sequence

from derivations.errors import Error
from store.build.bootstrap import bubblewrap_step
from store.build.options import BuildOptions
from store.build.schedule import make_all
from store.cache.lookup import Caches
from store.cache.naming import cached_dependencies, named_path
from store.cache.pull import pull_paths
from store.context import Context
from store.objects.path import StorePath
from store.realise.resolve import Request, all_steps

_NO_SANDBOX = "the area gets no bubblewrap, so whoever builds on it needs their own or a registry"


def build_tools(context: Context, request: Request) -> list[StorePath]:
    """What the store has of the dependencies of any kind, and of the sandbox."""
    steps = [*all_steps(context, request), bubblewrap_step()]
    return _present(context, [step.path for step in steps])


def import_bubblewrap(context: Context) -> None:
    """This machine may have the system's, but whoever builds on what we publish may not."""
    if not context.store.use((step := bubblewrap_step()).path):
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
) -> tuple[list[StorePath], list[StorePath]]:
    """Pull the paths that have these names in the caches. Returns them, and their build tools.

    Reads no recipe of theirs and runs nothing. Raises CacheError.
    """
    caches = Caches(context, urls, trust)
    roots = [named_path(caches, name, request.platform) for name in request.names]
    # A name is only a hint, so it must lead to a signed path even if the store has that already.
    for path in roots:
        caches.offer(path)
    tools = []
    if build_requires:
        sandbox = bubblewrap_step().path
        if sandbox not in (tools := cached_dependencies(caches, [*roots, sandbox])):
            context.reporter.warn(f"{_NO_SANDBOX}; realise and push `bubblewrap` to add it")
    pull_paths(context, [*roots, *tools], caches)
    return _present(context, roots), _present(context, tools)


def _present(context: Context, paths: Sequence[str]) -> list[StorePath]:
    return list(filter(None, map(context.store.use, paths)))
