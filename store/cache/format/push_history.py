"""Work out which store path a package's name means in a binary cache, from the name's pushes.

Each push of a name lists the pushes that it follows, as a git commit lists its parents. The order
of releases comes from those lists alone, and never from a clock. This does no I/O.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import msgspec

from derivations.graph_walk import dependencies_first, nearest_first
from store.cache.errors import CacheError
from store.cache.format.signed_records import PushRecord
from store.objects.store_path_syntax import platform_of, version_of


class Push(msgspec.Struct, frozen=True, eq=False):
    """One upload of a package's name to a cache. It is `trusted` if a trusted key signed it."""

    id: str
    record: PushRecord
    trusted: bool
    signers: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return self.record.paths

    def fits(self, version: str, platform: str) -> bool:
        """Return whether the pushed path has this version and platform. Giving "" matches any."""
        first = self.paths[0]
        return version in ("", version_of(first)) and platform in ("", platform_of(first))


class History:
    """The graph of all pushes of the package or project `name` to the cache `label`.

    `earlier` are the pushes of the cache's first format, which come before all of `signed`.
    `unreadable` has the error of each push that seems to be a trusted key's, by the push's id.
    """

    def __init__(
        self,
        label: str,
        name: str,
        signed: Sequence[Push],
        earlier: Sequence[Push] = (),
        unreadable: dict[str, CacheError] | None = None,
    ) -> None:
        self.label, self.name, self.unreadable = label, name, unreadable or {}
        known = {push.id: push for push in (*earlier, *signed)}
        self._parents = {
            push: [known[id] for id in push.record.follows if id in known]
            for push in known.values()
        }
        start = self.last_among(earlier)
        for push in signed:
            self._parents[push] = self._parents[push] or start
        # The oldest first.
        self.pushes = dependencies_first(known.values(), self._parents.__getitem__)
        # No push is older than one that it follows, however slow its pusher's clock was.
        self.times: dict[Push, int] = {}
        for push in self.pushes:
            before = [self.times.get(parent, 0) + 1 for parent in self._parents[push]]
            self.times[push] = max([push.record.time, *before])

    def with_ancestors(self, pushes: Iterable[Push]) -> list[Push]:
        return nearest_first(pushes, self._parents.__getitem__)

    def last_among(self, pushes: Sequence[Push]) -> list[Push]:
        """Return those of `pushes` that none of the others follows, directly or not."""
        followed = set(self.with_ancestors(p for push in pushes for p in self._parents[push]))
        return [push for push in pushes if push not in followed]

    def last(self, version: str = "", platform: str = "") -> list[Push]:
        """Return the name's newest trusted pushes. Their paths differ if two pushers raced."""
        return self.last_among(self._trusted(version, platform))

    def require_last_readable(self, last: Sequence[Push]) -> None:
        """Raise CacheError if a push that cannot be read may have come after those in `last`."""
        followed = {id for push in self.with_ancestors(last) for id in push.record.follows}
        for id in self.unreadable.keys() - followed:
            raise self.unreadable[id]

    def resolve(
        self, version: str, platform: str, is_present: Callable[[str], bool]
    ) -> Push | None:
        """Return the push that the name resolves to now, or None if no trusted push fits.

        `is_present(path)` says whether the cache still has a path. Raises CacheError if the answer
        is not certain: after a fork, if two projects use the name, or if a push cannot be read.
        """
        asked = f"{self.name}@{version}" if version else self.name
        last = self.last(version, platform)
        self.require_last_readable(last)
        if not last:
            return None
        if len({push.paths for push in last}) > 1:
            raise CacheError(
                "forked-name",
                f"{asked} in {self.label} has a fork, as these were pushed with no knowledge "
                f"of each other:{_listed(last)}",
                "give the store path that you want; the next push of that name ends the fork",
            )
        by_project: dict[str, list[Push]] = defaultdict(list)
        for push in self._trusted(version, platform):
            by_project[push.record.project].append(push)
        project = last[0].record.project
        rivals = [
            push
            for other, own in by_project.items()
            if project and other not in ("", project)
            for push in self.last_among(own)
            if push.paths != last[0].paths and all(map(is_present, push.paths))
        ]
        if rivals:
            raise CacheError(
                "ambiguous",
                f"several projects have pushed their own {asked} to {self.label}:"
                + _listed([last[0], *rivals]),
                "give the project's name, or the store path",
            )
        return last[0]

    def releases_after(self, is_present: Callable[[str], bool]) -> dict[Push, int]:
        """Return for each push how many newer releases of the name are still in the cache.

        Only trusted pushes for the same platform and project count, and each set of paths once.
        """
        # Sets of releases are bit masks, as sets of names would take quadratic memory.
        bits: dict[tuple[str, tuple[str, ...]], int] = {}
        families: dict[tuple[str, str], int] = defaultdict(int)
        later: dict[Push, int] = defaultdict(int)
        counts = {}
        for push in reversed(self.pushes):
            project = push.record.project
            own = bits.setdefault((project, push.paths), 1 << len(bits))
            family = (project, platform_of(push.paths[0]))
            families[family] |= own
            after = later.pop(push, 0)
            counts[push] = (after & families[family] & ~own).bit_count()
            if push.trusted and all(map(is_present, push.paths)):
                after |= own
            for parent in self._parents[push]:
                later[parent] |= after
        return counts

    def _trusted(self, version: str, platform: str) -> list[Push]:
        return [push for push in self.pushes if push.trusted and push.fits(version, platform)]


def _listed(pushes: Sequence[Push]) -> str:
    lines = (
        " ".join(push.paths) + (f" (project {push.record.project})" if push.record.project else "")
        for push in pushes
    )
    return "".join(f"\n  {line}" for line in dict.fromkeys(lines))
