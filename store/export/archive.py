"""Write a directory as a .tar.zst whose bytes depend only on its names, kinds and contents."""

import contextlib
import os
import stat
import tarfile
from collections.abc import Container
from typing import BinaryIO

import zstandard

from store.base import disk
from store.base.directory_kinds import VIEW_RECORD

_LEVEL = 6


def is_export_archive(file: str) -> bool:
    """Whether `file` is an archive that `store export` wrote.

    Those are sorted, so our metadata comes before any store path, and little is read.
    """
    with (
        contextlib.suppress(zstandard.ZstdError, tarfile.TarError),
        zstandard.open(file, "rb") as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        for member in tar:
            if member.name == VIEW_RECORD:
                return True
            if member.name.partition("/")[0] > VIEW_RECORD:
                break
    return False


def write_archive(directory: str, file: BinaryIO, threads: int) -> None:
    # zstd gives the same bytes with any number of threads but none.
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True, threads=max(threads, 1))
    with compressor.stream_writer(file, closefd=False) as stream:
        write_tar(directory, stream)


def write_tar(directory: str, stream: BinaryIO, shared: Container[str] = ()) -> None:
    """Write a plain tar file. The directories `shared` are open to all, as /tmp is."""
    names = [entry.path[len(directory) + 1 :] for entry in disk.walk(directory)]
    with tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT, bufsize=1 << 16) as tar:
        for name in sorted(names, key=lambda name: os.fsencode(name).split(b"/")):
            path, member = f"{directory}/{name}", tarfile.TarInfo(name)
            status = os.lstat(path)
            member.mtime, member.mode = disk.EPOCH, 0o1777 if name in shared else 0o755
            if stat.S_ISREG(status.st_mode):
                member.size, member.mode = (
                    status.st_size,
                    0o555 if status.st_mode & 0o100 else 0o444,
                )
                with open(path, "rb") as content:
                    tar.addfile(member, content)
            elif stat.S_ISLNK(status.st_mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
                tar.addfile(member)
            else:
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
