"""List the releases of a name in a signed cache, and make the name mean one of them again."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from derivations import canonical
from derivations.errors import InputError
from derivations.graph_walk import levels
from store.cache.errors import CacheError
from store.cache.format.contents_list_for_http import write_object_list
from store.cache.format.format1_package_names import read_old_name
from store.cache.format.push_history import History, Push
from store.cache.format.push_history_files import add_push, history_of, read_envelopes
from store.cache.format.signed_records import create_cache, require_cache
from store.cache.format.signing_keys import key_id, load_signing_key
from store.cache.transfer.name_lookup import named_paths
from store.cache.transfer.path_lookup import Caches
from store.cache.transports.open_by_address import open_writable
from store.cache.transports.push_and_prune_locks import leased
from store.cache.upkeep.read_all_metadata import Inventory
from store.context import Context
from store.history.choose_rollback_release import PastRelease, Rollback, State, choose_rollback
from store.objects.store_path_syntax import id_of, platform_of


class CachedName:
    """The trusted pushes of `name` to the cache at `url`, for `platform` or else for all."""

    def __init__(
        self, context: Context, url: str, name: str, trust: Sequence[str], platform: str
    ) -> None:
        self.caches = Caches(context, [url], trust, for_audit=True)
        self.caches.refresh()
        for failure in self.caches.failures.values():
            raise failure
        self.history = self._read_history(name)
        # A later push of the same paths takes the place of the earlier.
        self.pushes: dict[str, Push] = {}
        for push in self.history.pushes:
            if push.trusted and push.fits("", platform):
                self.pushes.pop(_release_id(push), None)
                self.pushes[_release_id(push)] = push
        if not self.pushes:
            # It raises the error that says why: an untrusted key, another platform, or no push.
            named_paths(self.caches, name, platform)
        self.history.require_last_readable(self.history.last())

    def releases(self) -> list[PastRelease]:
        """Return the releases, oldest first. Each platform has a current one, and a fork two."""
        pushes, times = self.pushes.values(), self.history.times
        withdrawn = {id for p in self.history.pushes if p.trusted for id in p.record.withdraws}
        platforms = {platform_of(push.paths[0]) for push in pushes}
        last = {push.paths for platform in platforms for push in self.history.last("", platform)}
        self.caches.ask_ahead([path for push in pushes for path in push.paths])

        def state(push: Push) -> State:
            if not all(map(self.caches.has, push.paths)):
                return "pruned"
            if push.id in withdrawn:
                return "withdrawn"
            return "current" if push.paths in last else "earlier"

        return [
            PastRelease(id, times[push] // 10**9, state(push), push.paths, push.id in withdrawn)
            for id, push in self.pushes.items()
        ]

    def _read_history(self, name: str) -> History:
        (cache,), keys = self.caches.transports, self.caches.keys
        require_cache(cache)
        if read_old_name(cache, name):
            # Only a listing of the whole cache shows the pushes of its first format.
            return Inventory(self.caches.context, cache, keys).histories[name]
        return history_of(cache, name, read_envelopes(cache, name), keys)


def roll_back_name(
    context: Context,
    url: str,
    name: str,
    to: str,
    *,
    key: str,
    trust: Sequence[str],
    platform: str,
    dry_run: bool,
) -> Rollback:
    """Push `name` once more, with the paths of an earlier release. No file is sent."""
    cache = open_writable(url, context.settings)
    signing = load_signing_key(key or context.settings.signing_key)
    require_cache(cache)
    # The lease keeps a prune from removing the release meanwhile.
    with contextlib.nullcontext() if dry_run else leased(context, cache, "push"):
        named = CachedName(context, url, name, trust, platform)
        if key_id(signing.public_key()) not in named.caches.keys:
            problem = (
                "the signing key is not among the trusted ones, so its rollback would not count"
            )
            raise InputError("untrusted", problem, "give another --key, or --trust its public key")
        done = choose_rollback(name, _one_line_of(named, to), to)
        target = named.pushes[done.release.id]
        _require_closure(named.caches, target.paths)
        if not dry_run:
            create_cache(cache)
            withdraws = tuple(named.pushes[release.id].id for release in done.withdrawn)
            add_push(cache, name, replace(target.record, withdraws=withdraws), signing)
            write_object_list(cache)
    return done


def _one_line_of(named: CachedName, to: str) -> list[PastRelease]:
    """Return the releases of the one platform and project that a rollback is for.

    Raises an error if that is not certain, or if a fork leaves open what came before.
    """
    releases, name = named.releases(), named.history.name

    def line(release: PastRelease) -> tuple[str, str]:
        return platform_of(release.paths[0]), named.pushes[release.id].record.project

    if to:
        chosen = [release for release in releases if release.id.startswith(to)]
        if len(chosen) != 1:
            return releases
    else:
        if len(platforms := sorted({line(release)[0] for release in releases})) > 1:
            problem = f"{name} has releases for {' and '.join(platforms)}"
            raise InputError("ambiguous", problem, "roll back each with its --platform")
        try:
            named.history.resolve("", platforms[0], named.caches.has)
        except CacheError as error:
            error.hint = "`store history` lists its releases; name one of them with --to"
            raise
        chosen = releases[-1:]
    platform, project = line(chosen[0])
    return [r for r in releases if line(r) in ((platform, project), (platform, ""))]


def _require_closure(caches: Caches, paths: Sequence[str]) -> None:
    """Raise CacheError unless the cache has `paths` and all that they need, signed and trusted."""
    for level in levels(paths, lambda p: [r.path for r in caches.offer(p).manifest.references]):
        caches.ask_ahead(level)


def _release_id(push: Push) -> str:
    """Return the id of a package's store path, or for a project a digest of its paths."""
    first, *others = push.paths
    return canonical.digest("release", list(push.paths)) if others else id_of(first)
