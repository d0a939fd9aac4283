"""Find store paths in caches by a package's or a project's name, without needing its recipe."""

import re
from collections.abc import Sequence

from derivations.derivation import Step
from derivations.graph_walk import levels
from store.cache.errors import CacheError, untrusted
from store.cache.format.format1_package_names import old_history, read_old_name
from store.cache.format.push_history import History, Push
from store.cache.format.push_history_files import NAME, history_of, read_envelopes
from store.cache.transfer.path_lookup import Caches
from store.cache.transports.base_class_and_directory import Transport
from store.objects.manifest import Manifest
from store.objects.store_path_syntax import id_of, name_of, platform_of, store_path_in


def last_push(caches: Caches, name: str, platform: str = "") -> Push | None:
    """Return what `NAME[@VERSION]` was last pushed as, in the first cache that has it, or None.

    Raises CacheError if that cache's answer is not certain. If no cache has the name, it also
    raises if one could not be asked, or has the name only from a key that is not trusted.
    """
    if not re.fullmatch(f"{NAME}(@{NAME})?", name):
        return None
    bare, _, version = name.partition("@")
    strangers: list[CacheError] = []
    for cache in caches.reachable():
        with caches.unless_down(cache):
            signed = _signed_history(caches, cache, bare)
            push = signed.resolve(version, platform, caches.has)
            if push := push or old_history(cache, name).resolve(version, platform, caches.has):
                caches.warn_of_failures()
                return push
            others = (push for push in signed.pushes if push.fits(version, platform))
            where = f"{name} in {cache.label}"
            strangers += (untrusted(where, signer) for push in others for signer in push.signers)
    for problem in (*caches.failures.values(), *strangers):
        raise problem
    return None


def _signed_history(caches: Caches, cache: Transport, name: str) -> History:
    return history_of(cache, name, read_envelopes(cache, name), caches.keys)


def named_paths(caches: Caches, name: str, platform: str = "") -> tuple[str, ...]:
    """Return the relative store paths that `name` means: a store path, or `NAME[@VERSION]`.

    Only a project's name can mean several. Raises CacheError if there is none for `platform`.
    """
    if path := store_path_in(name):
        if platform not in ("", platform_of(path)):
            raise CacheError("not-cached", f"{path} is not for {platform}", "leave out --platform")
        return (path,)
    if push := last_push(caches, name, platform):
        return push.paths
    where = " or ".join(cache.label for cache in caches.transports)
    if platform and (other := last_push(caches, name)):
        problem = f"{name} in {where} is {other.paths[0]}, which is not for {platform}"
        raise CacheError("not-cached", problem, "give another --platform, or the store path")
    hint = "give a name that `store cache list` shows, or a store path; dependencies get no name"
    raise CacheError("not-cached", f"{where} has nothing named {name}", hint)


def path_by_any_rules(caches: Caches, step: Step) -> str:
    """Return the store path to pull for the build `step`, even if another release built it.

    Releases of this tool with other build rules give other ids. If no cache has the step's own
    path, one is found by name, version, platform and options, with a warning.
    """
    wanted = step.derivation
    if caches.has(step.path):
        return step.path
    try:
        push = last_push(caches, f"{step.name}@{wanted.version}", wanted.platform.name)
    except CacheError as error:
        if error.reason not in ("ambiguous", "forked-name"):
            raise
        return step.path
    if not push or name_of(path := push.paths[0]) != step.name or not caches.has(path):
        return step.path
    found = caches.offer(path).manifest.derivation
    if found.platform.rules == wanted.platform.rules or any(
        wanted.options.get(key, value) != value for key, value in found.options.items()
    ):
        return step.path
    caches.context.reporter.warn(
        f"no cache has the {step.name} that today's recipe gives; pulling {path}, "
        f"which build rules {found.platform.rules} made. Use it by that store path"
    )
    return path


def cached_dependencies(caches: Caches, paths: Sequence[str]) -> list[str]:
    """Return those of `paths` and of all their dependencies that the caches or the store have."""
    store, found = caches.context.store, list[str]()

    def needs(path: str) -> list[str]:
        if not (here := store.peek(path)) and not caches.has(path):
            return []
        found.append(path)
        return _dependencies(caches, here.manifest if here else caches.offer(path).manifest)

    tools = [tool for path in paths for tool in _pushed_tools(caches, path)]
    for level in levels([*paths, *tools], needs):
        caches.ask_ahead([path for path in level if not store.peek(path)])
    return found


def _pushed_tools(caches: Caches, path: str) -> list[str]:
    """Return the build tools that were pushed with `path`, and that no manifest names."""
    tools: list[str] = []
    for cache in caches.reachable():
        for push in _signed_history(caches, cache, name_of(path)).pushes:
            if push.trusted and path in push.paths:
                tools += push.record.tools
    return tools


def _dependencies(caches: Caches, manifest: Manifest) -> list[str]:
    seen = {id_of(r.path): r.path for r in (*manifest.references, *manifest.built_against)}
    for used in manifest.derivation.dependencies:
        # The manifest lacks the path of what only the check needs. Format 1 gave that a name.
        if used.id not in seen:
            named = (p for cache in caches.reachable() for p in read_old_name(cache, used.name))
            seen |= {id_of(path): path for path in named}
    return [seen[used.id] for used in manifest.derivation.dependencies if used.id in seen]
