"""Choose what gc removes. This module reads and writes no file."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from derivations.graph_walk import nearest_first
from store.gc.removal_candidates import Candidate, Kind, dependants_first

DEFAULT_AGE = 30 * 86400
# A build that took this long stays unless a limit is given. Under a size limit, it goes last.
COSTLY_SECONDS = 600
# The kinds that lie in STORE_CACHE.
CACHED = ("download", "compile", "old-compile")
# Other stores may share the caches, and we cannot see what their builds hold.
CACHE_GRACE = 3600
_WORKED_IN = "someone has worked in it; `store gc --older-than 30d` removes it"


class Limits(msgspec.Struct, frozen=True):
    """What gc must achieve. If both limits are given, both are met.

    It removes what has not been used for `older_than` seconds, and then the least recently used
    until at most `max_size` bytes are left.
    """

    older_than: float | None = None
    max_size: int | None = None


class Removal(msgspec.Struct, frozen=True):
    """One thing that gc removes, and the bytes that this frees.

    A file that several things share is counted for the last of them to go.
    """

    kind: Kind
    path: str
    size: int


def _with_needs(names: Iterable[str], paths: Mapping[str, Candidate]) -> set[str]:
    return set(nearest_first(names, lambda name: paths[name].needs if name in paths else ()))


class Choice:
    """Chooses which of `items` gc removes to meet `limits`. `kept` names what must stay.

    `chosen` holds what goes, and `size` the bytes that stay. `spared` are old paths that stay
    because they were costly to build, and `foreign` what stays because it holds a user's files.
    """

    def __init__(
        self, items: Sequence[Candidate], kept: Collection[str], limits: Limits, now: float
    ):
        self.made = now
        self.chosen: dict[Candidate, Removal] = {}
        self._links = Counter(inode for item in items for inode in item.blocks)
        self.size = sum({i: size for item in items for i, size in item.blocks.items()}.values())
        paths = {item.name: item for item in items if item.kind == "path"}
        # These stay only because they are another user's, or hold a user's changes.
        self.foreign = [item for item in items if item.stays and item.name not in kept]
        kept = _with_needs([*kept, *(item.name for item in self.foreign)], paths)
        ordered = dependants_first(list(paths.values()))
        # A virtual environment may rest on a view, and that on our copy of what an area has too.
        views = [i for i in items if i.kind == "view" and i.needs]
        views = [view for view in views if view.name in kept or kept.issuperset(view.needs)]
        kept.update(name for view in views for name in (view.name, *view.shows))
        kept = _with_needs(kept, paths)
        self.kept = kept
        self._path_links = Counter(inode for item in paths.values() for inode in item.blocks)
        # The views and layers that may go, under each path that they need and inode that they hold.
        self._views: dict[object, list[Candidate]] = defaultdict(list)
        self._logs: dict[str, list[Candidate]] = defaultdict(list)
        for item in items:
            if item.kind in ("view", "layer") and item.name not in kept:
                for held in (*item.needs, *item.blocks):
                    self._views[held].append(item)
            elif item.kind == "log" and item.name not in kept:
                self._logs[item.name].append(item)
        self._log_users = Counter(name for p in paths.values() for name in (p.name, p.log_of))

        # A path is as recent and as costly as anything that needs it, so it never goes first.
        used = {item: item.used for item in items}
        costly = {item for item in paths.values() if item.build_seconds >= COSTLY_SECONDS}
        for item in ordered:
            for need in filter(None, map(paths.get, item.needs)):
                used[need] = max(used[need], used[item])
                if item in costly:
                    costly.add(need)

        def free(item: Candidate) -> bool:
            if item.kind in CACHED:
                return item.used <= now - CACHE_GRACE
            if item.touched and limits.older_than != 0 and now - item.used < DEFAULT_AGE:
                return False
            return item.name not in kept and not (item.kind == "log" and self._log_users[item.name])

        queue = [*ordered, *(item for item in items if item.kind != "path")]
        queue = sorted(filter(free, queue), key=lambda item: (item in costly, used[item]))
        plain = limits == Limits()
        age = DEFAULT_AGE if plain else limits.older_than
        self.spared: list[Candidate] = []
        for item in queue:
            if item.kind == "leftover" or (age is not None and now - used[item] >= age):
                if plain and item in costly:
                    self.spared.append(item)
                elif plain and item.touched:
                    self.foreign.append(msgspec.structs.replace(item, stays=_WORKED_IN))
                else:
                    self._take(item)
        for item in queue:
            if limits.max_size is not None and self.size > limits.max_size:
                self._take(item)

    def is_in_use(self, inode: int) -> bool:
        return self._links[inode] > 0

    def was_in_use(self, inode: int) -> bool:
        return inode in self._links

    def _take(self, item: Candidate) -> None:
        if item in self.chosen:
            return
        self._links.subtract(item.blocks.keys())
        freed = sum(size for inode, size in item.blocks.items() if not self._links[inode])
        self.chosen[item] = Removal(item.kind, item.location, freed)
        self.size -= freed
        if item.kind != "path":
            return
        # Views and layers share the path's files, and would keep the space.
        self._path_links.subtract(item.blocks.keys())
        orphans = {inode for inode in item.blocks if not self._path_links[inode]}
        for held in (item.name, *sorted(orphans)):
            for view in self._views.pop(held, ()):
                self._take(view)
        self._log_users.subtract((item.name, item.log_of))
        for name in (item.name, item.log_of):
            if not self._log_users[name]:
                for log in self._logs.pop(name, ()):
                    self._take(log)
