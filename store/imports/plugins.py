"""Find the directories that a conda import adds to, and that a program below it has compiled in."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from store.base.untrusted_directories import is_real_directory
from store.objects.staged_package import StagedPackage

_TAIL = re.compile(rb"/+([\w.+-]+(?:/[\w.+-]+)+)")
# Every package adds to these, and they are searched in other ways or not at all.
_SHARED = re.compile(
    r"(include|lib/(python[^/]*|pkgconfig|cmake)|etc/conda"
    r"|share/(man|doc|info|locale|licenses|pkgconfig|cmake|bash-completion))(/|$)"
)


def extended_folders(out: str, closure: Sequence[StagedPackage]) -> dict[str, str]:
    """Each such directory of `out`, with the package that seeks it below its own prefix."""
    return {
        folder: path.name
        for path in closure
        for folder in _named_by(path)
        if not _SHARED.match(folder) and is_real_directory(f"{out}/{folder}")
    }


def _named_by(path: StagedPackage) -> Iterator[str]:
    for name, entry in path.tree.items():
        if entry.sites and not _SHARED.match(name):
            with open(path.files.original(name), "rb") as file:
                for site in entry.sites:
                    tail = _TAIL.match(os.pread(file.fileno(), 256, site.offset + site.length))
                    if tail and ".." not in (folder := posixpath.normpath(tail[1].decode())):
                        yield folder
