"""Lock files with `flock`, so that processes take turns. A lock ends with its process."""

import contextlib
import errno
import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def locked(
    path: str, *, shared: bool = False, waiting: Callable[[], None] | None = None
) -> Iterator[None]:
    """Hold a lock on the file `path`, and call `waiting` repeatedly while another process has it.

    The holder may remove the file as its last act under the lock.
    """
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    while True:
        with contextlib.ExitStack() as stack:
            descriptor = _open_lock_file(path)
            stack.callback(os.close, descriptor)
            if waiting:
                _wait_for_lock(descriptor, kind, waiting)
            fcntl.flock(descriptor, kind)
            # Closing is not enough: a child that another thread forked meanwhile shares the lock.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            if os.fstat(descriptor).st_nlink:
                yield
                return


def _wait_for_lock(descriptor: int, kind: int, waiting: Callable[[], None]) -> None:
    while not try_lock(descriptor, kind):
        waiting()
        time.sleep(0.05)


def _open_lock_file(path: str) -> int:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        # The file is empty, and whoever shares its directory must be able to open it.
        if not (mode := stat.S_IMODE(os.fstat(descriptor).st_mode)) & stat.S_IROTH:
            with contextlib.suppress(OSError):
                os.fchmod(descriptor, mode | 0o044)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS) or not os.path.exists(path):
            raise
        # The file is another user's, or on a read-only mount. Only NFS needs it writable to lock.
        descriptor = os.open(path, os.O_RDONLY)
    return descriptor


@contextlib.contextmanager
def locked_to_read(path: str, *, waiting: Callable[[], None]) -> Iterator[None]:
    """Hold a shared lock on `path` without creating it. If the file is absent, take no lock."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            _wait_for_lock(descriptor, fcntl.LOCK_SH, waiting)
        yield


@contextlib.contextmanager
def locked_and_removed(path: str, waiting: Callable[[], None]) -> Iterator[None]:
    """Hold a lock on the file `path`, and remove the file at the end so that nothing is left."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    while True:
        with open(path, "ab") as file:
            # Some network file systems have no locks.
            with contextlib.suppress(OSError):
                _wait_for_lock(file.fileno(), fcntl.LOCK_EX, waiting)
            try:
                if not os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
            return


@contextlib.contextmanager
def locked_if_free(path: str, timeout: float = 0) -> Iterator[bool]:
    """Try for `timeout` seconds to lock the file `path`, and yield whether the lock is held."""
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


def try_lock(descriptor: int, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
