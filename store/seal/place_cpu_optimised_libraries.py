"""Place the shared libraries that were built for a CPU target where glibc's loader prefers them.

Before it takes `DIR/libfoo.so`, the loader looks for `DIR/glibc-hwcaps/TARGET/libfoo.so`, for each
target that the host's processor can run. So no launcher or RUNPATH has to choose.
"""

import os
import posixpath
import re
from collections.abc import Hashable, Mapping
from typing import TypeVar

from derivations.graph_walk import nearest_first
from store.base import disk
from store.base.elf import read_elf
from store.base.untrusted_directories import make_directories
from store.seal.output_being_sealed import Output
from store.seal.symlinks import add_link
from store.views.merge_and_collision_rules import link_target

_Place = TypeVar("_Place", bound=Hashable)
_HWCAPS = "glibc-hwcaps"
_TARGET_DIRECTORY = re.compile(rf"(^|/){_HWCAPS}/[^/]+$")
# Other shared objects, such as Python's modules, are opened by their paths.
_LIBRARY = re.compile(r"lib.+\.so(\.[^/]+)?")


def plain_directory(directory: str) -> str:
    """Return the directory that `directory` holds one target's libraries for, else `directory`."""
    return _TARGET_DIRECTORY.sub("", directory)


def take_libraries(built: str, out: str, target: str, machine: int) -> bool:
    """Move the shared libraries from the output `built` into `out`, as those for `target`.

    The links beside them come along. Returns whether there were any.
    """
    entries = [entry for entry in disk.walk(built) if _LIBRARY.fullmatch(entry.name)]
    files = (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
    libraries = {file for file in files if read_elf(file, machine)}
    links = {
        entry.path: posixpath.join(
            os.path.dirname(entry.path), os.path.basename(os.readlink(entry))
        )
        for entry in entries
        if entry.is_symlink()
    }
    for path in sorted({*libraries, *links}):
        real = _followed(links, path)
        if real in libraries:
            name = _for_target(path.removeprefix(f"{built}/"), target)
            make_directories(out, posixpath.dirname(name))
            disk.remove_tree(f"{out}/{name}")
            if path == real:
                os.rename(path, f"{out}/{name}")
            else:
                os.symlink(os.path.basename(real), f"{out}/{name}")
    return bool(libraries)


def link_targets_too(output: Output) -> None:
    """Where a link leads to a library that was built for CPU targets, add a link for each."""
    links = {
        ("", name): link_target(name, text)
        for name, text in output.links().items()
        if _LIBRARY.fullmatch(posixpath.basename(name))
    }
    for start in links:
        name, (package, path) = start[1], _followed(links, start)
        if package and package not in output.closure:
            continue
        for target in output.platform.cpu.levels[1:]:
            link, library = _for_target(name, target), (package, _for_target(path, target))
            is_free = not os.path.lexists(f"{output.directory}/{link}")
            if is_free and os.path.isfile(output.on_disk(library)):
                add_link(output, link, library)


def _for_target(name: str, target: str) -> str:
    directory, base = posixpath.split(name)
    return posixpath.join(directory, _HWCAPS, target, base)


def _followed(links: Mapping[_Place, _Place], start: _Place) -> _Place:
    return nearest_first([start], lambda link: [links[link]] if link in links else [])[-1]
