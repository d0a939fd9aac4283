"""Unpack a Debian package so that its /usr is the prefix. Its scripts are not run."""

import io
import os
import posixpath
from contextlib import suppress
from functools import partial
from typing import Any

from derivations.platforms import Platform
from store.base import ar, disk
from store.base.folders import is_real_folder, make_folders, move_into
from store.fetch.archives import unpack_tar, unpacking

# Where each top-level folder goes. The rest, such as /var, belongs to a running system.
_KEPT = {"usr": "", "bin": "bin", "sbin": "sbin", "lib": "lib", "lib64": "lib64", "etc": "etc"}


def unpack_debian(file: str, folder: str, label: str, platform: Platform) -> None:
    root = f"{folder}.root"
    with unpacking(root, label) as unpacker, open(file, "rb") as stream:
        if (member := _data_member(stream)) is None:
            raise unpacker.refuse("it is not a Debian package")
        unpack_tar(io.BufferedReader(member), unpacker)
    # Absolute text keeps its meaning when /usr moves; sealing makes it relative again.
    for entry in disk.walk(root):
        if entry.is_symlink():
            here = posixpath.dirname(entry.path.removeprefix(root))
            text = posixpath.normpath(posixpath.join(here, os.readlink(entry.path)))
            os.unlink(entry.path)
            os.symlink(text, entry.path)
    os.mkdir(folder)
    for name, target in _KEPT.items():
        if is_real_folder(f"{root}/{name}"):
            move_into(f"{root}/{name}", make_folders(folder, target))


class _Member(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._at = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self._size - self._at)]
        count = os.preadv(self._descriptor, [wanted], self._start + self._at)
        self._at += count
        return count


def _data_member(stream: io.BufferedReader) -> _Member | None:
    """A .deb is an ar archive: see deb(5)."""
    with suppress(ValueError):
        for entry in ar.entries(partial(os.pread, stream.fileno())):
            if entry.header.startswith(b"data.tar"):
                return _Member(stream.fileno(), entry.start, entry.size)
    return None
