"""Read which store path each package name means in a binary cache of the old format 1.

That format has the unsigned notes `names/NAME` and `names/NAME@VERSION`, which hold a path, and an
empty `pushes/PATH/NANOSECONDS` for the time of a push. No push writes them any more. Where a copy
could not tell which of two paths came later, the note holds both, one a line.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import groupby

from store.cache.errors import damaged
from store.cache.format.push_history import History, Push
from store.cache.format.push_history_files import NAME
from store.cache.format.signed_records import PushRecord, read_note, require_no_web_page
from store.cache.transports.base_class_and_directory import Transport, Writable
from store.objects.store_path_syntax import is_store_path, name_of, names_of, version_of

OLD_NOTE = re.compile(rf"names/({NAME}(?:@{NAME})?)")
_STAMP = re.compile(r"pushes/(.+)/([0-9]{1,20})")


class OldNames:
    """The package names in a cache of format 1. `notes` has the paths of each `NAME[@VERSION]`."""

    def __init__(self, notes: Mapping[str, tuple[str, ...]], objects: Iterable[str] = ()) -> None:
        self.notes = {name: paths for name, paths in notes.items() if paths}
        self.times: dict[str, int] = {}
        for stamp in filter(None, map(_STAMP.fullmatch, objects)):
            if is_store_path(path := stamp[1]):
                self.times[path] = max(self.times.get(path, 0), int(stamp[2]))
        self._stamped = set(self.times)

    def add_unstamped(self, arrivals: Mapping[str, int], needed: Collection[str]) -> None:
        """Give paths with no push time the time when they reached the cache, from `arrivals`.

        Paths that came only as dependencies of others get none.
        """
        for path, time in arrivals.items():
            named = self.notes.get(name_of(path), ())
            if path in named or (named and path not in needed):
                self.times.setdefault(path, time)

    def pushes(self) -> dict[str, list[Push]]:
        """Return the pushes of each name, oldest first. They have no signature, and are trusted."""
        paths: dict[str, set[str]] = defaultdict(set)
        for path in (*self.times, *(path for own in self.notes.values() for path in own)):
            paths[name_of(path)].add(path)
        return {name: self._in_order(name, own) for name, own in paths.items()}

    def _in_order(self, name: str, paths: Collection[str]) -> list[Push]:
        last = set(self.notes.get(name, ()))
        # A push of build tools moved a name and noted no time. The last release may be either.
        if not last & self._stamped and (stamped := self._stamped.intersection(paths)):
            last.add(max(stamped, key=self.times.__getitem__))
        newest: dict[str, int] = defaultdict(int)
        for path in paths:
            newest[version_of(path)] = max(newest[version_of(path)], self.times.get(path, 0))

        def place(path: str) -> tuple[bool, int]:
            if path in last:
                return True, 0
            if path in self.notes.get(f"{name}@{version_of(path)}", ()):
                return False, newest[version_of(path)] + 1
            return False, self.times.get(path, 0)

        pushes: list[Push] = []
        before: tuple[str, ...] = ()
        for _, group in groupby(sorted(sorted(paths), key=place), place):
            level = tuple(group)
            records = (PushRecord((path,), self.times.get(path, 0), before) for path in level)
            pushes += (Push(record.paths[0], record, trusted=True) for record in records)
            before = level
        return pushes

    def copy_to(self, cache: Writable, there: "OldNames", is_whole: Callable[[str], bool]) -> None:
        """Copy these package names and push times to `cache`, for the paths that it has whole.

        `there` are the names already in `cache`. If it has pushed a path and no longer names it, it
        has a later push, which stays.
        """
        for path, time in self.times.items():
            if is_whole(path) and time > there.times.get(path, 0):
                cache.write(f"pushes/{path}/{time}", b"")
        for name, ours in self.notes.items():
            theirs = there.notes.get(name, ())
            if all(map(is_whole, ours)):
                staying = [path for path in theirs if path not in self.times]
                coming = [p for p in ours if not staying or p in theirs or p not in there.times]
                if (paths := sorted({*staying, *coming})) != sorted(theirs):
                    cache.write(f"names/{name}", "".join(f"{p}\n" for p in paths).encode())


def read_old_name(cache: Transport, name: str) -> tuple[str, ...]:
    """Return the store paths that a format 1 cache gives `NAME[@VERSION]`. Raises CacheError."""
    text, label = read_note(cache, f"names/{name}"), f"{cache.label}/names/{name}"
    require_no_web_page(text.encode(), label)
    for path in (paths := tuple(text.split())):
        if not is_store_path(path) or name not in names_of(path):
            raise damaged(label, f"it does not hold a store path of {name}")
    return paths


def old_history(cache: Transport, name: str) -> History:
    """Return the push history of `NAME[@VERSION]`, read from its note in a format 1 cache."""
    bare = name.partition("@")[0]
    pushes = OldNames({name: read_old_name(cache, name)}).pushes().get(bare, [])
    return History(cache.label, bare, [], pushes)
