"""Find conda plugins that their program would miss, as another recipe installs that program.

Such a program has its plugins' directory compiled in, and that lies in its own store path.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from store.base.untrusted_directories import is_real_directory
from store.objects.dependency_seen_by_build import StagedPackage

_TAIL = re.compile(rb"/+([\w.+-]+(?:/[\w.+-]+)+)")
# Every package adds to these, and they are searched in other ways or not at all.
_SHARED = re.compile(
    r"(include|lib/(python[^/]*|pkgconfig|cmake)|etc/conda"
    r"|share/(man|doc|info|locale|licenses|pkgconfig|cmake|bash-completion))(/|$)"
)


def extended_directories(out: str, closure: Sequence[StagedPackage]) -> dict[str, str]:
    """Map each plugin directory in `out` to the dependency in `closure` that would not see it.

    That dependency has the directory's path compiled in, below its own prefix.
    """
    return {
        directory: path.name
        for path in closure
        for directory in _named_by(path)
        if not _SHARED.match(directory) and is_real_directory(f"{out}/{directory}")
    }


def _named_by(path: StagedPackage) -> Iterator[str]:
    for name, entry in path.tree.items():
        if entry.sites and not _SHARED.match(name):
            with open(path.files.original(name), "rb") as file:
                for site in entry.sites:
                    tail = _TAIL.match(os.pread(file.fileno(), 256, site.offset + site.length))
                    if tail and ".." not in (directory := posixpath.normpath(tail[1].decode())):
                        yield directory
