"""What a push or a pull did."""

from collections.abc import Iterable, Sequence

import msgspec

from store.cache.transports.transport import Transport


class Transfer(msgspec.Struct, frozen=True, rename="kebab"):
    """`paths` are the absolute paths that were asked for; the other lists hold relative ones."""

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
    paths: Iterable[str],
    moved: Iterable[str],
    present: Iterable[str],
    conflicts: Iterable[str],
    sources: int = 0,
) -> Transfer:
    return Transfer(
        *(tuple(paths), tuple(moved), tuple(present), tuple(conflicts), sources),
        bytes_sent=sum(cache.bytes_sent for cache in caches),
        bytes_received=sum(cache.bytes_received for cache in caches),
        requests=sum(cache.requests for cache in caches),
    )
