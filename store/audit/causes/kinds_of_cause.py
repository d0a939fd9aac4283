"""The causes that can make two builds of a file differ, and helpers to nest and rank findings."""

import mmap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import msgspec

from store.build.vary_environment_for_audit import TRACES

Cause = Literal[
    "time",
    "path",
    "order",
    "random",
    "jobs",
    "user",
    "host-name",
    "time-zone",
    "kernel",
    "processor",
    "build-id",
    "archive-member",
    "elf-section",
    "elf-symbol",
    "bytecode",
    "gpu-code",
    "entry",
    "damage",
    "unknown",
]
# What reports call each cause, and what most often fixes it.
ADVICE: dict[Cause, tuple[str, str]] = {
    "time": ("a time", "Take the time from $SOURCE_DATE_EPOCH; use gzip -n and tar --mtime."),
    "path": ("a path", "Use a fixed name in place of mktemp's, or pass -ffile-prefix-map."),
    "order": ("an order", "Sort what find, a glob, a hash table or parallel jobs give."),
    "random": ("a random or process id", "Fix the seed or the name, as with -frandom-seed."),
    "jobs": ("the job count", "Keep $JOBS and make's flags out of what is installed."),
    "user": ("the user's name", "Keep $USER, whoami and id out of what is installed."),
    "host-name": ("the host's name", "Keep hostname and uname -n out of what is installed."),
    "time-zone": ("the time zone", "Write times in UTC, as with date -u."),
    "kernel": ("the kernel's release", "Keep uname -r and uname -a out of what is installed."),
    "processor": ("the processor's model", "Keep /proc/cpuinfo out of what is installed."),
    "build-id": ("a build id", "Link with --build-id=sha1, and see what was stripped after that."),
    "archive-member": ("an archive member", "Use ar's D modifier, and give members in one order."),
    "elf-section": ("an ELF section", "Run with --deep to see the section decoded."),
    "elf-symbol": ("an ELF symbol", "Find what generates or places the symbol."),
    "bytecode": ("Python bytecode", "Install the source, so that sealing compiles it afresh."),
    "gpu-code": ("a GPU code object", "Fix clang's -cuid, or give nvcc a -frandom-seed."),
    "entry": ("a name, kind or link", "Find the step of the script that makes it."),
    "damage": (
        "damage",
        "It was changed after it was built: run `store verify --repair`. "
        "In an area, move it away and publish again.",
    ),
    "unknown": ("no known cause", "Run with --deep, or look at the two kept files."),
}
# The causes that say why a file differs. The others say only where.
ROOT_CAUSES = ("time", "path", "order", "random", "jobs", *TRACES)
MOST_FINDINGS = 8
Data = bytes | mmap.mmap
_SHOWN = 160
_BLOCK = 1 << 12


class Finding(msgspec.Struct, frozen=True):
    """One difference between two builds of a file, with its likely causes and both values.

    `causes` and `where` go from the outside in: an archive member, its section, a time in that.
    """

    causes: tuple[Cause, ...]
    where: tuple[str, ...] = ()
    audited: str = ""
    rebuilt: str = ""


# Looks into a part of a file, given the part's name and both versions of it.
Inspect = Callable[[str, Data, Data], list[Finding]]


def inside(cause: Cause | None, where: str, findings: Iterable[Finding]) -> list[Finding]:
    """Return `findings` marked as lying in the part `where` of a file, such as an archive member.

    `cause` becomes their outermost cause.
    """
    wrapped = []
    for found in findings:
        inner = [c for c in found.causes if not cause or c not in (cause, "unknown")]
        causes = (cause, *inner) if cause else found.causes
        places = (where, *found.where) if where else found.where
        wrapped.append(Finding(causes, places, found.audited, found.rebuilt))
    return wrapped


def best(findings: Iterable[Finding]) -> list[Finding]:
    """Return the few most telling differences: one of each kind first, and root causes first."""
    seen = Counter[tuple[Cause, ...]]()
    ranks = {}
    for found in dict.fromkeys(findings):
        ranks[found] = seen[found.causes], not is_reason(found)
        seen[found.causes] += 1
    return sorted(ranks, key=ranks.__getitem__)[:MOST_FINDINGS]


def is_reason(found: Finding) -> bool:
    return found.causes[-1] in ROOT_CAUSES


def shown(data: bytes) -> str:
    text = data[:_SHOWN].decode(errors="backslashreplace")
    return f"{text}..." if len(data) > _SHOWN else text


def differing(old: Data, new: Data) -> Iterator[int]:
    for start in range(0, min(len(old), len(new)), _BLOCK):
        if (a := old[start : start + _BLOCK]) != (b := new[start : start + _BLOCK]):
            yield from (start + n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)


def first_difference(old: Data, new: Data) -> int:
    """Return the offset of the first byte that differs, or else the length of the shorter one."""
    return next(differing(old, new), min(len(old), len(new)))
