"""Keep store paths from gc while the program runs that takes this process's place.

`store/objects/process_work_directory.py` has the rest of such a directory, and how gc reads it.
"""

import fcntl
import os

# Above those that a shell's redirections use.
_HIGH_DESCRIPTOR = 200


def keep_after_exec(directory: str, descriptor: int) -> int:
    """Keep our workspace `directory` alive after `exec`. Return the descriptor that now locks it.

    The program may close that descriptor, so the workspace also names the process.
    """
    try:
        with open(f"{directory}/process", "wb") as file:
            file.write(_identity(os.getpid()))
    except OSError:
        pass
    try:
        low, descriptor = descriptor, fcntl.fcntl(descriptor, fcntl.F_DUPFD, _HIGH_DESCRIPTOR)
        os.close(low)
    except OSError:
        pass
    os.set_inheritable(descriptor, True)
    return descriptor


def has_process(directory: str) -> bool:
    """Return whether the process that the workspace `directory` names still runs."""
    try:
        recorded = _read(f"{directory}/process")
    except FileNotFoundError:
        return False
    pid = recorded.partition(b" ")[0]
    return pid.isdigit() and _identity(int(pid)) == recorded


def hold_through_exec(state: str, paths: list[str]) -> tuple[str, int]:
    """Hold `paths` in the store whose `.store` is `state`. Raises OSError.

    Returns the workspace and the descriptor that locks it, for `release`.
    """
    with open(f"{state}/locks/work", "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        directory, descriptor = _free_workspace(f"{state}/work")
    with open(f"{state}/locks/gc", "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with open(f"{directory}/held", "wb") as file:
            file.write(os.fsencode("\n".join(paths)))
    return directory, keep_after_exec(directory, descriptor)


def release(directory: str, descriptor: int) -> None:
    """Undo `hold_through_exec`."""
    os.unlink(f"{directory}/process")
    os.close(descriptor)


def _free_workspace(work: str) -> tuple[str, int]:
    """Lock and empty the workspace of a run that has ended, or else make one."""
    for name in os.listdir(work):
        try:
            descriptor = os.open(directory := f"{work}/{name}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            files = os.listdir(descriptor)
            if sorted(files) == ["held", "process"] and not has_process(directory):
                for file in files:
                    os.unlink(file, dir_fd=descriptor)
                return directory, descriptor
        except OSError:
            pass
        os.close(descriptor)
    os.mkdir(directory := f"{work}/{os.urandom(8).hex()}")
    fcntl.flock(descriptor := os.open(directory, os.O_RDONLY), fcntl.LOCK_EX)
    return directory, descriptor


def _identity(pid: int) -> bytes:
    """Return bytes that identify the process even if its pid is reused, or b"" if it has ended."""
    try:
        state, *fields = _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        boot = _read("/proc/sys/kernel/random/boot_id").strip()
    except (OSError, ValueError):
        return b""
    return b"" if state == b"Z" else b"%d %s %s" % (pid, fields[18], boot)


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
