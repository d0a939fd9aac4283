"""Find how many processors and how much memory this process may use, by cgroups and host."""

import os
import re
from collections.abc import Iterator


def cpu_limit(proc: str = "/proc/self") -> int:
    limits = [len(os.sched_getaffinity(0))]
    for directory in _cgroups(proc, "cpu"):
        words = _words(f"{directory}/cpu.max") or [
            *_words(f"{directory}/cpu.cfs_quota_us"),
            *_words(f"{directory}/cpu.cfs_period_us"),
        ]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            limits.append(-(-int(words[0]) // int(words[1])))
    return min(limits)


def memory_limit(proc: str = "/proc/self") -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")]
    for directory in _cgroups(proc, "memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += [int(word) for word in _words(f"{directory}/{name}") if word.isdecimal()]
    return min(limits)


def _cgroups(proc: str, controller: str) -> Iterator[str]:
    """Yield the directories of this process's cgroup and of its parents, for cgroups v1 and v2."""
    groups = {}
    for line in _text(f"{proc}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = path
    for line in _text(f"{proc}/mountinfo").splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        if kind in groups and (kind == "cgroup2" or controller in options):
            top, directory = map(_unescaped, fields[3:5])
            yield directory
            # In a container the mount may start at our own group.
            for name in os.path.relpath(groups[kind], top).split("/"):
                if name in (".", ".."):
                    break
                yield (directory := f"{directory}/{name}")


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


def _words(path: str) -> list[str]:
    return _text(path).split()


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
