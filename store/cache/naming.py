"""Find paths in caches with no recipe."""

from collections.abc import Sequence

from store.cache.errors import CacheError
from store.cache.lookup import Caches
from store.objects.manifest import Manifest
from store.objects.names import id_of, platform_of, store_path_in


def named_path(caches: Caches, name: str, platform: str = "") -> str:
    """The relative path for a store path, or the one last pushed as `NAME` or `NAME@VERSION`.

    Raises CacheError if there is none, or if it is not for `platform`.
    """
    if not (path := store_path_in(name) or caches.named(name)):
        if caches.failures:
            raise next(iter(caches.failures.values()))
        where = " or ".join(cache.label for cache in caches.transports)
        hint = "give a name that was given to `store push`, or a store path"
        raise CacheError("not-cached", f"{where} has nothing named {name}", hint)
    if platform not in ("", platform_of(path)):
        problem = f"the cache's {name} is {path}, which is not for {platform}"
        raise CacheError("not-cached", problem, "give the store path")
    return path


def cached_dependencies(caches: Caches, paths: Sequence[str]) -> list[str]:
    """`paths` and their dependencies of any kind, as far as the caches or the store have them."""
    found: dict[str, Manifest | None] = {}
    pending = list(paths)
    for path in pending:
        if path in found:
            continue
        found[path] = manifest = _manifest(caches, path)
        if manifest:
            seen = {id_of(r.path): r.path for r in (*manifest.references, *manifest.built_against)}
            for used in manifest.derivation.dependencies:
                # A build doesn't see what only its check needs.
                other = seen.get(used.id) or caches.named(used.name)
                pending += [other] * (bool(other) and id_of(other) == used.id)
    return [path for path, manifest in found.items() if manifest]


def _manifest(caches: Caches, path: str) -> Manifest | None:
    if here := caches.context.store.peek(path):
        return here.manifest
    try:
        return caches.offer(path).manifest
    except CacheError as error:
        if error.reason != "not-cached":
            raise
        return None
