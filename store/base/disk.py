"""Write, copy, sync and remove files, in ways that survive a crash."""

import contextlib
import errno
import fcntl
import functools
import mmap
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from store.base.file_locks import try_lock

# 1980-01-01, the earliest time that a zip file can hold. The first release gave it to its files.
SOURCE_DATE_EPOCH = 315532800
# The modification time of all stored files: noon of that day, which is in 1980 in every time zone.
EPOCH = SOURCE_DATE_EPOCH + 12 * 3600
PARTIAL = ".partial-"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_SYNC_FILE_RANGE_WRITE = 2
_FICLONE = 0x40049409
_NO_HARD_LINK = (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP, errno.EROFS)


def partial_beside(path: str) -> str:
    """Return a new name for a temporary file in the directory of `path`."""
    return f"{os.path.dirname(path) or '.'}/{PARTIAL}{os.urandom(8).hex()}"


@contextlib.contextmanager
def replacing(path: str, temporary: str = "") -> Iterator[str]:
    """Yield a temporary name to write to. If the block succeeds, it is renamed to `path`.

    The name is a new one beside `path`, unless `temporary` gives it. It is always cleaned up.
    """
    temporary = temporary or partial_beside(path)
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        remove_tree(temporary)


def write_atomically(path: str, data: bytes, mode: int = 0o644) -> None:
    """Replace the file `path` so that readers, even after a crash, see all of it or the old one."""
    while True:
        with contextlib.ExitStack() as stack:
            try:
                with replacing(path) as temporary:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                    descriptor = stack.enter_context(opened(temporary, flags, mode))
                    with contextlib.suppress(OSError):
                        try_lock(descriptor)
                    write_at(descriptor, data, 0)
                    return os.fsync(descriptor)
            except OSError as error:
                # Try again only if `clear_partials` removed the file without seeing our lock.
                if error.errno != errno.ENOENT or not error.filename2:
                    error.filename = error.filename or path
                    raise


def commit(staged: str, target: str, move: Callable[[str, str], None] = os.replace) -> None:
    """Sync the finished tree `staged`, and rename it. After a power cut it is whole or absent."""
    commit_in_rounds([{staged: target}], move)


def commit_in_rounds(rounds: Sequence[Mapping[str, str]], move: Callable[[str, str], None]) -> None:
    """Commit many trees on one file system. Each round maps finished trees to their targets.

    After a power cut, a tree is there only if all those of the earlier rounds are.
    """
    for moves in rounds:
        for target in moves.values():
            os.makedirs(os.path.dirname(target), exist_ok=True)
    sync_file_system(beside := os.path.dirname(next(iter(rounds[0]))))
    for moves in rounds:
        for staged, target in moves.items():
            move(staged, target)
        if len(moves) > 1:
            sync_file_system(beside)
        else:
            # A directory that we have no permission to read cannot be opened, and so not synced.
            with contextlib.suppress(PermissionError):
                sync_directory(os.path.dirname(target))


class _Descriptor:
    """Closes a file descriptor. A generator would cost as much as reading a small file."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __enter__(self) -> int:
        return self._number

    def __exit__(self, *_: object) -> None:
        os.close(self._number)


def opened(path: str, flags: int = os.O_RDONLY, mode: int = 0o600) -> _Descriptor:
    """Open `path` for a `with` block, which gets its file descriptor and closes it at its end."""
    return _Descriptor(os.open(path, flags, mode))


def clear_partials(directory: str) -> None:
    """Remove the temporary files that killed calls of `write_atomically` left in `directory`."""
    for name in os.listdir(directory):
        if name.startswith(PARTIAL):
            file = f"{directory}/{name}"
            with contextlib.suppress(OSError), opened(file, os.O_NONBLOCK) as descriptor:
                if try_lock(descriptor, fcntl.LOCK_SH):
                    os.unlink(file)


@contextlib.contextmanager
def mapped(path: str) -> Iterator[mmap.mmap]:
    """Map the file `path` for reading. It must not be empty."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        yield data


def write_new(path: str, data: bytes, mode: int = 0o444) -> None:
    """Unlink `path` and write a new file there, so that hard links to the old file keep theirs."""
    try:
        with creating(path, mode) as descriptor:
            write_at(descriptor, data, 0)
    except FileExistsError:
        os.unlink(path)
        write_new(path, data, mode)


def write_chunks(path: str, chunks: Iterable[bytes], mode: int) -> None:
    with creating(path, mode) as descriptor, open(descriptor, "wb", closefd=False) as file:
        file.writelines(chunks)


@contextlib.contextmanager
def creating(path: str, mode: int) -> Iterator[int]:
    """Create the file `path` and yield its descriptor. Then set its `mode` and a fixed mtime."""
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        yield descriptor
        os.fchmod(descriptor, mode)
        os.utime(descriptor, (EPOCH, EPOCH))


def set_mode_and_time(path: str, status: os.stat_result, mode: int) -> None:
    """Give `mode` and our fixed mtime to the file `path`, unless its `status` shows them."""
    if stat.S_IMODE(status.st_mode) != mode:
        os.chmod(path, mode)
    if status.st_mtime != EPOCH:
        os.utime(path, (EPOCH, EPOCH))


def make_editable(path: str) -> str:
    """Make the file `path` writable, and return it. If it has other names, a copy replaces it."""
    status = os.stat(path)
    mode = stat.S_IMODE(status.st_mode) | 0o600
    if status.st_nlink > 1:
        with replacing(path) as copy:
            copy_file(path, copy, mode)
    elif mode != stat.S_IMODE(status.st_mode):
        os.chmod(path, mode)
    return path


def read_bytes(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def read_head(path: str, size: int) -> bytes:
    with opened(path) as descriptor:
        return os.read(descriptor, size)


def copy_file(source: str, target: str, mode: int) -> None:
    """Copy `source` to the new file `target`, as a reflink if the file system supports that."""
    with opened(source) as reader, creating(target, mode) as writer:
        if not clone(reader, writer):
            while os.sendfile(writer, reader, None, 1 << 30):
                pass


def clone(reader: int, writer: int) -> bool:
    """Make the open file `writer` a reflink of `reader`. Return False if that is not supported."""
    try:
        fcntl.ioctl(writer, _FICLONE, reader)
    except OSError:
        return False
    return True


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = os.pwrite(descriptor, data, offset)
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_HARD_LINK:
            raise
        copy_file(source, target, stat.S_IMODE(os.stat(source).st_mode))


def make_accessible(directory: str) -> os.stat_result:
    """Give the owner all rights over `directory`, and return its status from before."""
    if (status := os.lstat(directory)).st_mode & 0o700 != 0o700:
        os.chmod(directory, 0o755)
    return status


def clock(directory: str) -> int:
    """Return the time by the file system's own clock, in nanoseconds. It touches `directory`."""
    os.utime(directory)
    return os.stat(directory).st_ctime_ns


def walk(directory: str) -> Iterator["os.DirEntry[str]"]:
    """Yield each entry below `directory`, parents first. Makes directories accessible by chmod."""
    pending = [directory]
    while pending:
        current = pending.pop()
        make_accessible(current)
        for entry in list(os.scandir(current)):
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            yield entry


def remove_tree(path: str) -> None:
    """Remove the file, link or tree at `path`, if any. No file is chmodded: it may be shared."""
    try:
        return os.unlink(path)
    except FileNotFoundError:
        return
    except OSError:
        if os.path.islink(path) or not os.path.isdir(path):
            raise
    directories = [path]
    for entry in walk(path):
        if entry.is_dir(follow_symlinks=False):
            directories.append(entry.path)
        else:
            os.unlink(entry.path)
    for directory in reversed(directories):
        os.rmdir(directory)


def is_own(path: str) -> bool:
    """Return whether this process has the owner's rights over `path`, and so may chmod it."""
    status = os.lstat(path)
    if os.geteuid() in (0, status.st_uid):
        return True
    try:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    except OSError:
        return False
    return True


def disk_used(directory: str) -> int:
    return sum(entry.stat(follow_symlinks=False).st_blocks * 512 for entry in walk(directory))


def swap_directories(first: str, second: str) -> None:
    """Swap two directories atomically. Where that is not supported, `second` is briefly absent."""
    import ctypes

    # Only root can move a directory that is read-only.
    os.chmod(second, 0o755)
    exchange = getattr(_libc(), "renameat2", None)
    if exchange:
        if not exchange(
            _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE
        ):
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
            raise OSError(code, os.strerror(code), second)
    os.rename(second, aside := f"{first}.swapped")
    os.rename(first, second)
    os.rename(aside, first)


def file_system_of(path: str) -> str:
    """Return the type of the file system that holds `path`, such as ext4."""
    import psutil

    real = f"{os.path.realpath(path)}/"
    # Of two mounts in one place, the later hides the earlier.
    mounts = reversed(psutil.disk_partitions(all=True))
    above = (mount for mount in mounts if real.startswith(f"{mount.mountpoint.rstrip('/')}/"))
    nearest = max(above, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest.fstype if nearest else "unknown"


def sync_file_system(path: str) -> None:
    """Flush the whole file system that holds `path`, which is quicker than many calls of fsync."""
    import ctypes

    with opened(path) as descriptor:
        if _libc().syncfs(descriptor):
            raise OSError(code := ctypes.get_errno(), os.strerror(code), path)


@contextlib.contextmanager
def syncing_meanwhile(path: str) -> Iterator[None]:
    """Flush the file system of `path` in a thread during the block. A sync must still follow."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        flushed = thread.submit(sync_file_system, path)
        yield
        flushed.result()


def start_writing_back(descriptor: int, offset: int, size: int) -> None:
    """Start writing a range to disk in the background. A sync must still follow."""
    import ctypes

    span = ctypes.c_int64(offset), ctypes.c_int64(size)
    _libc().sync_file_range(descriptor, *span, _SYNC_FILE_RANGE_WRITE)


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def sync_directory(path: str) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


def umask() -> int:
    """Return the process's umask, without changing it for a moment as `os.umask` would."""
    return int(read_bytes("/proc/self/status").partition(b"Umask:")[2].split()[0], 8)


def reset_directory_modes(directory: str) -> None:
    """Set the mode of `directory`, and of each directory below it, to 755."""
    os.chmod(directory, 0o755)
    for entry in walk(directory):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o755)
