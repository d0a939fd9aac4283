"""Find out from /proc which store paths other processes use."""

import contextlib
import os
import re
from collections.abc import Iterator

from store.base.disk import read_bytes

# A script is among the first words of its command: the interpreter, an option, and the script.
_SCRIPT_WORDS = 3


def used_by_processes(root: str) -> set[str]:
    """Return the store paths, views and kept builds below `root` that other processes use.

    A process uses what it has mapped or open, what its command or environment names, and its
    working directory. Of another user's process, only the command can be read.
    """
    tops = b"|".join(re.escape(os.fsencode(top)) for top in {root, os.path.realpath(root)})
    name = (
        rb"\.store/views/[0-9a-f]{32}|\.store/kept/[\w.+~-]+/[\w.+~@-]+"
        rb"|(?:[\w.+~-]+/){3}[\w.+~-]+-[0-9a-f]{32}"
    )
    pattern, found = re.compile(rb"(?:%s)/(%s)" % (tops, name)), set[bytes]()
    callers = _callers()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if pid != os.getpid():
            for text in _mentions(b"/proc/%d" % pid, pid in callers):
                found.update(pattern.findall(text))
    return set(map(os.fsdecode, found))


def _callers() -> set[int]:
    """Return the pids of this process's ancestors. Raises OSError if /proc is not mounted."""
    found, status = set[int](), read_bytes("/proc/self/stat")
    with contextlib.suppress(OSError):
        while parent := int(status.rpartition(b")")[2].split()[1]):
            found.add(parent)
            status = read_bytes(f"/proc/{parent}/stat")
    return found


def _mentions(process: bytes, is_caller: bool) -> Iterator[bytes]:
    """Yield a process's open files, mappings, environment and command, as far as it can be read."""
    links = [b"cwd", b"exe"]
    with contextlib.suppress(OSError):
        links += [b"fd/" + number for number in os.listdir(process + b"/fd")]
    for link in links:
        with contextlib.suppress(OSError):
            yield os.readlink(b"%s/%s" % (process, link))
    for file in (b"environ", b"maps"):
        with contextlib.suppress(OSError):
            yield read_bytes(os.fsdecode(b"%s/%s" % (process, file)))
    with contextlib.suppress(OSError):
        command = read_bytes(os.fsdecode(process + b"/cmdline"))
        # A caller such as `sudo store gc PATH` only passes our own arguments on.
        if not is_caller:
            yield command
        # An interpreter closes its script, which it may know by a link or a relative name.
        for word in filter(None, command.split(b"\0")[:_SCRIPT_WORDS]):
            yield os.path.realpath(os.path.join(os.readlink(process + b"/cwd"), word))
