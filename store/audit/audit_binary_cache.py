"""Audit the paths in a binary cache, taking their names, recipes and sources from that cache."""

from collections.abc import Sequence
from functools import partial

from derivations.derivation import Step
from derivations.graph_walk import dependencies_first
from derivations.recipes.platforms import RULES
from store.audit.causes.kinds_of_cause import Finding
from store.audit.results import Result, difference, why_not_built
from store.cache.errors import CacheError
from store.cache.transfer.name_lookup import last_push, named_paths
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.recipes_for_auditors import CachedRecipes
from store.cache.transfer.source_downloads import pull_sources
from store.context import Context
from store.objects.store_path_syntax import name_of, store_path_in
from store.realise.realise import missing_steps
from store.realise.rebuild_in_empty_store import step_of
from store.realise.resolve_names import Request
from store.verify.read_store_path_files import PathFiles, offered_files


class AuditedCache:
    """A signed binary cache whose packages are being audited by rebuilding them.

    The patches and local sources of its recipes are written below `directory`, which must exist
    until the audit ends.
    """

    def __init__(self, context: Context, url: str, trust: Sequence[str], directory: str) -> None:
        self._context = context
        self._caches = Caches(context, [url], trust, for_audit=True)
        self._recipes = CachedRecipes(self._caches, directory)

    def paths_of(self, name: str, platform: str) -> tuple[str, ...]:
        """Return the store paths pushed to the cache as `name`, unless it is a local recipe."""
        is_recipe = "/" not in name and self._context.catalogue.has(name.partition("@")[0])
        if is_recipe or ("/" in name and not store_path_in(name)):
            return ()
        return named_paths(self._caches, name, platform)

    def plan(self, path: str, request: Request, closure: bool) -> Step | list[Result]:
        """Return the planned build that reproduces the cached store path `path`.

        If no recipe gives it, return instead the audit results of only checking its digests and,
        with `closure`, those of its dependencies.
        """
        try:
            manifest = self._caches.offer(path).manifest
        except CacheError as error:
            return [_undecided(path, error)]
        if step := step_of(self._context, path, request.overrides, manifest.derivation):
            return step
        problem = None
        if manifest.derivation.platform.rules == RULES and not manifest.derivation.added:
            try:
                return self._recipes.step(path)
            except CacheError as error:
                problem = error
        return [self._rehash(p, problem) for p in (self._closure(path) if closure else [path])]

    def _closure(self, top: str) -> list[str]:
        """Return the closure of `top` as far as the cache has it, dependencies first."""

        def needs(path: str) -> list[str]:
            try:
                return [used.path for used in self._caches.offer(path).manifest.references]
            except CacheError:
                return []

        return dependencies_first([top], needs)

    def find(self, path: str) -> PathFiles:
        try:
            return offered_files(self._caches.offer(path))
        except CacheError as error:
            if error.reason == "not-cached" and (other := last_push(self._caches, name_of(path))):
                error.hint = (
                    f"its {name_of(path)} is {other.paths[0]}; to audit that, give that path"
                )
            raise

    def pull_sources(self, steps: Sequence[Step]) -> None:
        """Download from the cache the sources of the builds `steps` and of their missing inputs."""
        needs = [need for step in steps for need in (*step.needs(), *step.real_build.needs())]
        missing, _ = missing_steps(needs, self._context.store.peek)
        pull_sources(self._context, [*missing, *steps], self._caches)

    def _rehash(self, path: str, problem: CacheError | None) -> Result:
        try:
            offer = self._caches.offer(path)
            result = partial(Result, name_of(path), path, offer.manifest.provenance.method)
            with self._context.store.scratch() as scratch:
                files = {e.value: name for name, e in offer.tree.items() if e.is_file}
                offer.fetch_files({name: f"{scratch}/{digest}" for digest, name in files.items()})
        except CacheError as error:
            if error.reason != "cache-damaged":
                return _undecided(path, error)
            found = [difference(".", [Finding(("damage",), (error.message,))])]
            reason = f"{path} is not what its own manifest says"
            return Result(name_of(path), path, "built", "mismatch", reason, differences=found)
        reason = f"{problem.message}; {problem.hint}" if problem else why_not_built(offer.manifest)
        return result("inconclusive", reason)


def _undecided(path: str, error: CacheError) -> Result:
    return Result(name_of(path), path, "built", "inconclusive", f"{error.message}; {error.hint}")
