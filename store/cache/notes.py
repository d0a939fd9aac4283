"""What a cache holds unsigned: names, each path's first signer, and the times of pushes."""

import re
import time

from store.cache.errors import unless_damaged
from store.cache.records import read_note, signer_name
from store.cache.transport import Writable
from store.objects.names import name_of, version_of

_DAY = 86400 * 10**9


def names_of(path: str) -> tuple[str, str]:
    return name_of(path), f"{name_of(path)}@{version_of(path)}"


def give_names(cache: Writable, path: str, moves: bool, stamped: bool) -> bool:
    """Point `NAME` and `NAME@VERSION` at `path`: if `moves`, also away from another path.

    `stamped` notes the time, by which a prune orders revisions. Returns whether `NAME` is `path`.
    """
    before = [note(cache, f"names/{name}") for name in names_of(path)]
    for name, old in zip(names_of(path), before, strict=True):
        if old != path and (moves or not old):
            write_name(cache, name, path)
    is_named = moves or before[0] in ("", path)
    if stamped and is_named:
        now, last = time.time_ns(), max(stamps_of(cache, path), default=0)
        # A push that changes nothing writes nothing, unless a prune could take the path for old.
        if before[0] != path or now - last > _DAY:
            write_stamp(cache, path, now)
    return is_named


def write_name(cache: Writable, name: str, path: str) -> None:
    cache.write(f"names/{name}", f"{path}\n".encode())


def note_signer(cache: Writable, path: str, signer: str) -> None:
    """It is written once, so its own time tells when the path arrived."""
    if not note(cache, signer_name(path)):
        cache.write(signer_name(path), f"{signer}\n".encode())


def stamp_name(path: str, stamp: int) -> str:
    return f"pushes/{path}/{stamp}"


def stamps_of(cache: Writable, path: str) -> list[int]:
    """When `path` was pushed by name, in nanoseconds since 1970."""
    return [int(name) for name in cache.sizes(f"pushes/{path}") if re.fullmatch("[0-9]+", name)]


def write_stamp(cache: Writable, path: str, stamp: int) -> None:
    earlier = [old for old in stamps_of(cache, path) if old < stamp]
    cache.write(stamp_name(path, stamp), b"")
    for old in earlier:
        cache.delete(stamp_name(path, old))


def note(cache: Writable, name: str) -> str:
    """For a pusher, to whom a damaged note is as good as none."""
    with unless_damaged():
        return read_note(cache, name)
    return ""
