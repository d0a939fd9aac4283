"""What /proc says of the processes on this machine."""

import contextlib
import os
import re

from store.base.disk import read_bytes


def identity(pid: int) -> bytes:
    """Differs for a later process with that id, and on another machine. Empty if it has ended."""
    try:
        state, *fields = read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        boot = read_bytes("/proc/sys/kernel/random/boot_id").strip()
    except (OSError, ValueError):
        return b""
    return b"" if state == b"Z" else b"%d %s %s" % (pid, fields[18], boot)


def is_running(recorded: bytes) -> bool:
    """Whether the process that had this `identity` still lives."""
    pid = recorded.partition(b" ")[0]
    return pid.isdigit() and identity(int(pid)) == recorded


def used_by_processes(root: str) -> set[str]:
    """The store paths and views below `root` that other processes use, as far as we may look.

    A process uses what it has mapped, what its environment names, and its working directory.
    """
    tops = b"|".join(re.escape(os.fsencode(top)) for top in {root, os.path.realpath(root)})
    name = rb"\.store/views/[0-9a-f]{32}|(?:[\w.+~-]+/){3}[\w.+~-]+-[0-9a-f]{32}"
    pattern, found = re.compile(rb"(?:%s)/(%s)" % (tops, name)), set[bytes]()
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        if int(pid) != os.getpid():
            with contextlib.suppress(OSError):
                found.update(pattern.findall(read_bytes(f"/proc/{pid}/environ")))
                found.update(pattern.findall(read_bytes(f"/proc/{pid}/maps")))
                found.update(pattern.findall(os.readlink(b"/proc/%s/cwd" % pid.encode())))
    return set(map(os.fsdecode, found))
