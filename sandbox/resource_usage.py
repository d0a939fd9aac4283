"""Measure the memory and processor time that a sandbox's processes use."""

import contextlib
import os
from collections.abc import Iterator

from sandbox.spec import Usage

_PAGE = os.sysconf("SC_PAGESIZE")
_TICKS = os.sysconf("SC_CLK_TCK")


def usage_of(pid: int) -> Usage:
    """Return the processor time and the resident, anonymous memory of the descendants of `pid`."""
    sizes, ticks = [0], 0
    for process in _descendants(pid):
        with contextlib.suppress(OSError, ValueError):
            _, resident, shared, *_ = map(int, _read(f"/proc/{process}/statm").split())
            sizes.append((resident - shared) * _PAGE)
            # Its own user and system time, and those of the children that it has waited for.
            ticks += sum(
                map(int, _read(f"/proc/{process}/stat").rpartition(b")")[2].split()[11:15])
            )
    return Usage(sum(sizes), max(sizes), ticks / _TICKS)


def _descendants(pid: int) -> Iterator[int]:
    if not os.path.exists("/proc/thread-self/children"):
        # psutil is only the fallback, since it reads the status of every process on the machine.
        import psutil

        with contextlib.suppress(psutil.Error):
            yield from (child.pid for child in psutil.Process(pid).children(recursive=True))
        return
    pending = [pid]
    while pending:
        tasks = f"/proc/{pending.pop()}/task"
        with contextlib.suppress(OSError):
            for thread in os.listdir(tasks):
                children = list(map(int, _read(f"{tasks}/{thread}/children").split()))
                pending += children
                yield from children


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
