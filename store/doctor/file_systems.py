"""Check the file system and free space of the store, its local cache and any published trees."""

import errno
import mmap
import os
from collections.abc import Callable, Iterator
from typing import Literal

from store.base import disk, file_locks
from store.base.units import count_text, size_text
from store.context import Context
from store.doctor.check_result import Diagnosis
from store.objects.store_path import list_paths

_MOVE = "point STORE_ROOT at a local file system such as ext4, XFS or Btrfs"
_REMOTE = ("afs", "beegfs", "ceph", "cifs", "fuse", "gpfs", "lustre", "nfs", "9p")
_LITTLE, _TOO_LITTLE = 20 * 10**9, 10**9
_FEW_INODES = 200_000
# conda's packages leave 255 bytes for the root, the platform, the name, the version and the id.
_LONG_ROOT = 150


def file_system(context: Context) -> Iterator[Diagnosis]:
    root, findings = context.store.root, []

    def note(level: Literal["warning", "problem"], text: str, remedy: str = _MOVE) -> None:
        findings.append(Diagnosis("file system", level, f"{root} {text}", remedy))

    if not context.store.writable:
        remedy = f"to build, set STORE_ROOT to a directory of your own, and give --reference {root}"
        note("problem", "is read-only or another user's: its paths run, but none is added", remedy)
        yield from findings
        return
    with context.store.scratch() as directory:
        disk.write_new(file := f"{directory}/a", b"data", 0o755)
        if not _works(lambda: os.link(file, f"{file}.hard")):
            note("warning", "has no hard links, so each path and view is a full copy")
        if not _works(lambda: os.symlink("a", f"{file}.soft")):
            note("problem", "has no symbolic links")
        if not _works(lambda: os.mkfifo(f"{file}.pipe")):
            note("problem", "has no named pipes, which the jobserver needs")
        if not _works(lambda: _map(file)):
            note("problem", "does not allow mmap, which the index needs")
        if not _works(lambda: _lock_twice(file)):
            note("problem", "has no working flock, so two commands could make one path at once")
        if os.path.exists(f"{directory}/A"):
            note("problem", "takes A and a for the same name")
        if not os.access(file, os.X_OK):
            note(
                "problem", "does not allow running programs", f"mount it without noexec, or {_MOVE}"
            )
    kind = disk.file_system_of(root)
    if kind in ("tmpfs", "ramfs"):
        note("warning", f"is on {kind}, so builds and their TMPDIR fill the memory")
    elif kind.startswith(_REMOTE):
        note("warning", f"is on {kind}, where the many small files of a build are slow")
    if (length := len(os.fsencode(root))) > _LONG_ROOT:
        text = f"is {length} bytes long, and may not fit where a binary holds its own path"
        note("warning", text, "choose a shorter STORE_ROOT")
    yield from findings or [
        Diagnosis("file system", "ok", f"{root} ({kind}) has all that is needed")
    ]


def space(context: Context) -> Iterator[Diagnosis]:
    seen = set()
    for variable, directory in (
        ("STORE_ROOT", context.store.root),
        ("STORE_CACHE", context.settings.cache),
    ):
        if not os.path.isdir(directory) or (device := os.stat(directory).st_dev) in seen:
            continue
        seen.add(device)
        status = os.statvfs(directory)
        free = status.f_bavail * status.f_frsize
        text = f"{directory} has {size_text(free)} free"
        remedy = f"run `store gc`, or point {variable} at a larger disk"
        if few := bool(status.f_files) and status.f_favail < _FEW_INODES:
            text += f", and room for {count_text(status.f_favail, 'file')}"
        if free < _TOO_LITTLE:
            yield Diagnosis("disk", "problem", text, remedy)
        elif free < _LITTLE or few:
            yield Diagnosis("disk", "warning", f"{text}, which a GPU stack can outgrow", remedy)
        else:
            yield Diagnosis("disk", "ok", text)


def local_cache(context: Context) -> Iterator[Diagnosis]:
    cache = context.settings.cache
    os.makedirs(cache, exist_ok=True)
    directories = (cache, f"{cache}/downloads", f"{cache}/compile")
    if shut := [
        f for f in directories if os.path.exists(f) and not os.access(f, os.W_OK | os.X_OK)
    ]:
        remedy = "fix its permissions, or point STORE_CACHE at a directory of your own"
        yield Diagnosis("local cache", "problem", f"you cannot write to {shut[0]}", remedy)
    elif os.stat(cache).st_mode & 0o002:
        text = f"anyone can write to {cache}, and so put objects into your builds"
        yield Diagnosis("local cache", "warning", text, "take that permission away with chmod o-w")
    else:
        yield Diagnosis("local cache", "ok", f"{cache} takes downloads and compiled objects")


def references(context: Context) -> Iterator[Diagnosis]:
    for area in context.settings.references:
        if count := len(list_paths(area)):
            yield Diagnosis("references", "ok", f"{area} has {count_text(count, 'path')}")
        else:
            remedy = "mount it, or check --reference, STORE_REFERENCES and the settings"
            yield Diagnosis("references", "warning", f"{area} has no store path", remedy)


def _works(action: Callable[[], object]) -> bool:
    try:
        return action() is not False
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return False


def _map(file: str) -> None:
    with open(file, "rb") as stream:
        mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ).close()


def _lock_twice(file: str) -> bool:
    with open(file, "r+b") as first, open(file, "r+b") as second:
        return file_locks.try_lock(first.fileno()) and not file_locks.try_lock(second.fileno())
