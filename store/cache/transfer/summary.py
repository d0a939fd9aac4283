"""The summary of what a push or a pull transferred."""

from collections.abc import Sequence

import msgspec

from store.cache.transports.base_class_and_directory import Transport
from store.objects.store_path import StorePath


class Transfer(msgspec.Struct, frozen=True, rename="kebab"):
    """The result of a push or pull. `paths` are absolute; `moved` and `present` are relative."""

    paths: tuple[str, ...]
    moved: tuple[str, ...]
    present: tuple[str, ...]
    # One sentence for each id that was found with two contents.
    conflicts: tuple[str, ...]
    sources: int
    bytes_sent: int
    bytes_received: int
    requests: int


def transfer(
    caches: Sequence[Transport],
    goals: Sequence[StorePath],
    closure: Sequence[StorePath],
    moved: Sequence[str],
    conflicts: Sequence[str],
    sources: int = 0,
) -> Transfer:
    taken = set(moved)
    return Transfer(
        paths=tuple(goal.location for goal in goals),
        moved=tuple(moved),
        present=tuple(path.path for path in closure if path.path not in taken),
        conflicts=tuple(conflicts),
        sources=sources,
        bytes_sent=sum(cache.bytes_sent for cache in caches),
        bytes_received=sum(cache.bytes_received for cache in caches),
        requests=sum(cache.requests for cache in caches),
    )
