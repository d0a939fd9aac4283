"""Read from a checkout's index which paths git tracks. See gitformat-index(5).

Planning runs no program, and dulwich 1.2 misreads long names in version 4 of the index.
"""

import os
import re
import struct
from functools import lru_cache

from derivations.errors import InputError

_SUBMODULE_MODE = 0o160000
_EXTENDED_FLAG = 0x4000


def git_directories(top: str) -> tuple[str, str]:
    """Return git's directory for the checkout `top`, and the one that all its work trees share."""
    # A submodule or a second work tree has a file there, which names git's own directory.
    if os.path.isfile(own := f"{top}/.git"):
        own = os.path.join(top, _text(own).removeprefix("gitdir: "))
    if os.path.isfile(file := f"{own}/commondir"):
        return own, os.path.join(own, _text(file))
    return own, own


def tracked_paths(top: str) -> dict[str, bool]:
    """Map each path that git tracks, and each directory above one, to whether it is a submodule.

    Raises InputError if the index is damaged or split.
    """
    try:
        own, shared = git_directories(top)
        if "index" not in os.listdir(own):
            return {}
        status = os.stat(f"{own}/index")
        return _read(own, shared, (status.st_ino, status.st_size, status.st_ctime_ns))
    except (OSError, ValueError, IndexError, struct.error) as error:
        raise InputError(
            "bad-checkout",
            f"cannot tell which files git tracks in {top}: {error}",
            "see that `git status` works there; if the index is split, run "
            "`git update-index --no-split-index`",
        ) from None


# Many recipes may have their sources in one checkout. `stamp` changes with the index.
@lru_cache(maxsize=8)
def _read(own: str, shared: str, stamp: tuple[int, ...]) -> dict[str, bool]:
    config = _text(f"{shared}/config")
    hash_size = 32 if re.search(r"(?im)^\s*objectformat\s*=\s*sha256", config) else 20
    with open(f"{own}/index", "rb") as file:
        entries = _entries(file.read(), hash_size)
    paths = {}
    for entry, mode in entries:
        paths[name := os.fsdecode(entry)] = mode == _SUBMODULE_MODE
        while (name := name.rpartition("/")[0]) and name not in paths:
            paths[name] = False
    return paths


def _entries(data: bytes, hash_size: int) -> list[tuple[bytes, int]]:
    magic, version, count = struct.unpack_from(">4sLL", data)
    if magic != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("its index has an unknown format")
    fixed = struct.Struct(f">24xL{12 + hash_size}xH")
    entries, name, at = [], b"", 12
    for _ in range(count):
        mode, flags = fixed.unpack_from(data, start := at)
        at += fixed.size + (2 if flags & _EXTENDED_FLAG else 0)
        dropped, at = _varint(data, at) if version == 4 else (len(name), at)
        end = data.index(0, at)
        name = name[: len(name) - dropped] + data[at:end]
        at = end + 1 if version == 4 else start + ((end - start + 8) & ~7)
        entries.append((name, mode))
    while at < len(data) - hash_size:
        extension, size = struct.unpack_from(">4sL", data, at)
        if extension == b"link":
            raise ValueError("its index is split")
        at += 8 + size
    if at != len(data) - hash_size:
        raise ValueError("its index is damaged")
    return entries


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Decode the variable-length integer at `at`, and return it with the offset after it."""
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def _text(file: str) -> str:
    with open(file, "rb") as stream:
        return os.fsdecode(stream.read()).strip()
