"""Write, lock and remove files."""

import contextlib
import errno
import fcntl
import functools
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# 1980-01-01, the earliest time that a zip file can hold. Version 1 gave it to its files.
SOURCE_DATE_EPOCH = 315532800
# The time of all our files: noon, which is in 1980 in every time zone.
EPOCH = SOURCE_DATE_EPOCH + 12 * 3600
PARTIAL = ".partial-"
_HERE = -100
_RENAME_EXCHANGE = 2
_SYNC_FILE_RANGE_WRITE = 2
_FICLONE = 0x40049409
_NO_HARD_LINK = (errno.EXDEV, errno.EMLINK, errno.EPERM, errno.EOPNOTSUPP, errno.EROFS)


@contextlib.contextmanager
def replacing(path: str, temporary: str = "") -> Iterator[str]:
    """Yield a name to write to. If the block succeeds, that file replaces `path` in one step.

    The name is a new one beside `path`, unless `temporary` gives it. Nothing is left there.
    """
    temporary = temporary or f"{os.path.dirname(path) or '.'}/{PARTIAL}{os.urandom(8).hex()}"
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        remove_tree(temporary)


def write_atomically(path: str, data: bytes, mode: int = 0o644) -> None:
    """Readers, and a machine after a power cut, find the old file or the new one, whole."""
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
                # `clear_partials` came before the lock, or ran where our lock is not seen.
                if error.errno != errno.ENOENT or not error.filename2:
                    error.filename = error.filename or path
                    raise


def commit(staged: str, target: str, move: Callable[[str, str], None] = os.replace) -> None:
    """Sync the finished tree `staged`, and rename it. After a power cut it is whole or absent."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    sync_file_system(os.path.dirname(staged))
    move(staged, target)
    # One that we may only pass through can be neither opened nor changed.
    with contextlib.suppress(PermissionError):
        sync_directory(os.path.dirname(target))


@contextlib.contextmanager
def opened(path: str, flags: int = os.O_RDONLY, mode: int = 0o600) -> Iterator[int]:
    """A file descriptor, which is closed afterwards."""
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def clear_partials(directory: str) -> None:
    """Remove what processes that were killed in `write_atomically` left in `directory`."""
    for name in os.listdir(directory):
        if name.startswith(PARTIAL):
            file = f"{directory}/{name}"
            with contextlib.suppress(OSError), opened(file, os.O_NONBLOCK) as descriptor:
                if try_lock(descriptor, fcntl.LOCK_SH):
                    os.unlink(file)


def write_new(path: str, data: bytes, mode: int = 0o444) -> None:
    """Put a new file at `path`. Never writes into an old one, which others may share."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    write_chunks(path, [data], mode)


def write_chunks(path: str, chunks: Iterable[bytes], mode: int) -> None:
    with creating(path, mode) as descriptor, open(descriptor, "wb", closefd=False) as file:
        file.writelines(chunks)


@contextlib.contextmanager
def creating(path: str, mode: int) -> Iterator[int]:
    """The descriptor of a new file, which afterwards gets `mode` and our fixed time."""
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        yield descriptor
        os.fchmod(descriptor, mode)
        os.utime(descriptor, (EPOCH, EPOCH))


def read_bytes(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_head(path: str, size: int) -> bytes:
    with opened(path) as descriptor:
        return os.read(descriptor, size)


def copy_file(source: str, target: str, mode: int) -> None:
    """Copy to a new file, by reflink where the file system has them."""
    with opened(source) as reader, creating(target, mode) as writer:
        if not clone(reader, writer):
            while os.sendfile(writer, reader, None, 1 << 30):
                pass


def clone(reader: int, writer: int) -> bool:
    """Give `writer` the blocks of `reader`, if the file system has reflinks."""
    try:
        fcntl.ioctl(writer, _FICLONE, reader)
    except OSError:
        return False
    return True


def write_at(descriptor: int, data: bytes | memoryview, offset: int) -> None:
    done = os.pwrite(descriptor, data, offset)
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)


def write_uncached(descriptor: int, data: memoryview, offset: int) -> None:
    """`write_at`, past the page cache if the file system and the data's alignment allow it."""
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_DIRECT)
        return write_at(descriptor, data, offset)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
    write_at(descriptor, data, offset)
    start_writing_back(descriptor, offset, len(data))


def link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno not in _NO_HARD_LINK:
            raise
        copy_file(source, target, stat.S_IMODE(os.stat(source).st_mode))


def walk(directory: str) -> Iterator["os.DirEntry[str]"]:
    """All below `directory`, parents first, opening up locked directories and following no link."""
    pending = [directory]
    while pending:
        current = pending.pop()
        if os.lstat(current).st_mode & 0o700 != 0o700:
            os.chmod(current, 0o755)
        for entry in list(os.scandir(current)):
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            yield entry


def remove_tree(path: str) -> None:
    """Remove whatever is at `path`, if anything. No file's mode changes, as files are shared."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        return
    directories = [path]
    for entry in walk(path):
        if entry.is_dir(follow_symlinks=False):
            directories.append(entry.path)
        else:
            os.unlink(entry.path)
    for directory in reversed(directories):
        os.rmdir(directory)


def is_own(path: str) -> bool:
    """Whether we may change its mode: as its owner, as root, or where owners are only for show."""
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
    """Swap two directories atomically. On NFS and its like, `second` is briefly absent."""
    import ctypes

    # Only root can move a directory that is read-only.
    os.chmod(second, 0o755)
    exchange = getattr(_libc(), "renameat2", None)
    if exchange:
        if not exchange(_HERE, os.fsencode(first), _HERE, os.fsencode(second), _RENAME_EXCHANGE):
            return
        if (code := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
            raise OSError(code, os.strerror(code), second)
    os.rename(second, aside := f"{first}.swapped")
    os.rename(first, second)
    os.rename(aside, first)


def file_system_of(path: str) -> str:
    """The type of the file system that holds `path`, such as ext4."""
    import psutil

    real = f"{os.path.realpath(path)}/"
    # Of two mounts in one place, the later hides the earlier.
    mounts = reversed(psutil.disk_partitions(all=True))
    above = (mount for mount in mounts if real.startswith(f"{mount.mountpoint.rstrip('/')}/"))
    nearest = max(above, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest.fstype if nearest else "unknown"


def sync_file_system(path: str) -> None:
    """One syncfs, which costs far less than an fsync for each of many files."""
    import ctypes

    with opened(path) as descriptor:
        if _libc().syncfs(descriptor):
            raise OSError(code := ctypes.get_errno(), os.strerror(code), path)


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


@contextlib.contextmanager
def locked(
    path: str, *, shared: bool = False, waiting: Callable[[], None] | None = None
) -> Iterator[None]:
    """Hold a lock that dies with its process. `waiting` is called while another holds it.

    Its holder may remove the file, as the last thing that it does under the lock.
    """
    while True:
        with _locked_once(path, shared, waiting) as descriptor:
            if os.fstat(descriptor).st_nlink:
                yield
                return


@contextlib.contextmanager
def _locked_once(path: str, shared: bool, waiting: Callable[[], None] | None) -> Iterator[int]:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        # It is empty, and whoever shares its directory must be able to open it.
        if not (mode := stat.S_IMODE(os.fstat(descriptor).st_mode)) & stat.S_IROTH:
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, mode | 0o044)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS) or not os.path.exists(path):
            raise
        # Another user's, or on a read-only mount. Only NFS needs it open for writing.
        descriptor = os.open(path, os.O_RDONLY)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        while waiting and not try_lock(descriptor, kind):
            waiting()
            time.sleep(0.05)
        fcntl.flock(descriptor, kind)
        try:
            yield descriptor
        finally:
            # Closing is not enough: a child that another thread forked meanwhile shares the lock.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def locked_to_read(path: str, *, waiting: Callable[[], None]) -> Iterator[None]:
    """Share the lock of `locked` without writing anything. With no such file, nobody holds it."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = stack.enter_context(opened(path))
            while not try_lock(descriptor, fcntl.LOCK_SH):
                waiting()
                time.sleep(0.05)
        yield


@contextlib.contextmanager
def locked_and_removed(path: str, waiting: Callable[[], None]) -> Iterator[None]:
    """Like `locked`, for a directory of the user's: the file is removed before it is unlocked."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    while True:
        with open(path, "ab") as file:
            # Some network file systems have no locks.
            with contextlib.suppress(OSError):
                while not try_lock(file.fileno()):
                    waiting()
                    time.sleep(0.05)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
            finally:
                remove_tree(path)
            return


@contextlib.contextmanager
def locked_if_free(path: str, timeout: float = 0) -> Iterator[bool]:
    """Like `locked`, but gives up after `timeout` seconds, and says whether it holds the lock."""
    deadline = time.monotonic() + timeout

    def give_up() -> None:
        if time.monotonic() >= deadline:
            raise BlockingIOError

    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(path, waiting=give_up))
            free = True
        except BlockingIOError:
            free = False
        yield free


def umask() -> int:
    """The process's umask. Asking `os.umask` would change it for other threads meanwhile."""
    return int(read_bytes("/proc/self/status").partition(b"Umask:")[2].split()[0], 8)


def reset_directory_modes(directory: str) -> None:
    """Set the mode of `directory`, and of each directory below it, to 755."""
    os.chmod(directory, 0o755)
    for entry in walk(directory):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o755)


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
