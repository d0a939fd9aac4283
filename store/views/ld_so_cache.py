"""Write /etc/ld.so.cache, by which the loader finds libraries that no RUNPATH leads to."""

import os
import posixpath
import re
import struct
from collections.abc import Iterable

# Magic and version, entries, size of the strings.
_HEADER = struct.Struct("<20sII20x")
# Kind, and the offsets in the file of the name and of the path.
_ENTRY = struct.Struct("<iII12x")


def loader_cache(libraries: Iterable[str], kind: int) -> bytes:
    """Return an ld.so.cache in which glibc finds each of the absolute `libraries` by its name."""
    paths = sorted(libraries, key=_order, reverse=True)
    entries, strings = b"", b""
    for path in paths:
        at = _HEADER.size + _ENTRY.size * len(paths) + len(strings)
        strings += os.fsencode(path) + b"\0"
        entries += _ENTRY.pack(kind, at + os.fsencode(path).rindex(b"/") + 1, at)
    return _HEADER.pack(b"glibc-ld.so.cache1.1", len(paths), len(strings)) + entries + strings


def _order(path: str) -> list[tuple[bool, int]]:
    """Return the key by which glibc sorts a library's name: numbers by value, and above letters."""
    parts = re.findall(r"([0-9]+)|(.)", posixpath.basename(path))
    return [(bool(number), int(number) if number else ord(other)) for number, other in parts]
