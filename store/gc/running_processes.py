"""Find out from /proc which store paths other processes use."""

import contextlib
import os
import re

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
    for pid in set(map(int, filter(str.isdigit, os.listdir("/proc")))) - {os.getpid()}:
        found.update(pattern.findall(b"\0".join(_mentions(f"/proc/{pid}", pid in callers))))
    return set(map(os.fsdecode, found))


def _callers() -> set[int]:
    """Return the pids of this process's ancestors. Raises OSError if /proc is not mounted."""
    found, status = set[int](), read_bytes("/proc/self/stat")
    with contextlib.suppress(OSError):
        while parent := int(status.rpartition(b")")[2].split()[1]):
            found.add(parent)
            status = read_bytes(f"/proc/{parent}/stat")
    return found


def _mentions(process: str, is_caller: bool) -> list[bytes]:
    """Return a process's open files, mappings, environment and command, if they can be read."""
    found: list[bytes] = []
    top = os.fsencode(process)
    try:
        found.append(os.readlink(top + b"/exe"))
    except FileNotFoundError:
        # It is a thread of the kernel, or has ended.
        return []
    except OSError:
        pass
    with contextlib.suppress(OSError):
        for number in os.listdir(top + b"/fd"):
            with contextlib.suppress(OSError):
                found.append(os.readlink(b"%s/fd/%s" % (top, number)))
    for file in ("environ", "maps"):
        with contextlib.suppress(OSError):
            found.append(read_bytes(f"{process}/{file}"))
    words: list[bytes] = []
    with contextlib.suppress(OSError):
        command = read_bytes(f"{process}/cmdline")
        words = command.split(b"\0", _SCRIPT_WORDS)[:_SCRIPT_WORDS]
        # A caller such as `sudo store gc PATH` only passes our own arguments on.
        if not is_caller:
            found.append(command)
    with contextlib.suppress(OSError):
        found.append(directory := os.readlink(top + b"/cwd"))
        # An interpreter closes its script, which it may know by a link or a relative name.
        files = (os.path.join(directory, word) for word in words if word)
        found += (os.path.realpath(file) for file in files if os.path.exists(file))
    return found
