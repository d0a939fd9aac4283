"""Let `realise` take from the configured caches what it would otherwise build."""

import contextlib
from collections.abc import Callable, Sequence

from derivations.derivation import Step
from derivations.graph_walk import levels
from store.cache.errors import CacheError
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.pull import missing_offers, pull_paths
from store.cache.transfer.source_downloads import pull_sources
from store.context import Context


def substitute(context: Context, goals: Sequence[Step]) -> None:
    """Pull what binary caches have of the wanted builds, `goals`, and of their dependencies.

    For those that are left to build, pull their sources.
    """
    caches = Caches(context)
    left = _descend(context, goals, caches, lambda paths: pull_paths(context, paths, caches))
    pull_sources(context, left, caches)


def pullable(context: Context, goals: Sequence[Step]) -> tuple[list[str], list[Step]]:
    """Return the store paths that caches have for the wanted builds, and the builds left to run."""
    caches = Caches(context)
    paths: dict[str, None] = {}

    def note(wanted: Sequence[str]) -> None:
        paths.update({offer.path: None for offer in missing_offers(context, wanted, caches)})

    left = _descend(context, goals, caches, note)
    return list(paths), left


def _descend(
    context: Context, goals: Sequence[Step], caches: Caches, take: Callable[[list[str]], object]
) -> list[Step]:
    """Try `take` on the builds of `goals` that the store lacks, and return those where it failed.

    Where it fails, it is tried on that build's dependencies too.
    """
    left: dict[Step, CacheError] = {}
    warned: set[str] = set()
    for level in levels(goals, lambda step: step.needs() if step in left else ()):
        steps = [step for step in level if not context.store.acquire(step.path)]
        caches.ask_ahead([step.path for step in steps])
        # Together, they wait for the network once. After a failure, each is tried alone.
        if len(offered := [step.path for step in steps if caches.can_offer(step.path)]) > 1:
            with contextlib.suppress(CacheError):
                take(offered)
                taken = set(offered)
                steps = [step for step in steps if step.path not in taken]
            caches.warn_of_failures()
        for step in steps:
            try:
                take([step.path])
            except CacheError as error:
                left[step] = error
            caches.warn_of_failures()
            if problem := left.get(step):
                is_told = problem in caches.failures.values() or problem.message in warned
                if problem.reason != "not-cached" and not is_told:
                    warned.add(problem.message)
                    context.reporter.warn(f"{problem.message}; {problem.hint}")
                context.reporter.event(step.name, f"{_why(step, problem)}, so it is built here")
    return list(left)


def _why(step: Step, error: CacheError) -> str:
    if error.reason == "not-cached":
        return error.message.removeprefix(f"{step.path} is ")
    return "a cache is down" if error.reason == "cache-down" else "the cache's copy is unusable"
