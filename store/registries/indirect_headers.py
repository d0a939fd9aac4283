"""List the headers and link-time files of packages that were imported only as dependencies.

The recipe did not ask for those packages, so builds that use the recipe do not see these files.
"""

import os
import posixpath
from collections.abc import Iterable

from derivations.recipes.platforms import Platform
from store.base import disk


def listing_of(package: str) -> str:
    """Return the path of the NUL-separated list of files that `package` hides from builds."""
    return f"share/store/pulled-in/{package}"


def is_for_linking(name: str, is_link: bool, platform: Platform) -> bool:
    """Return whether only compilers, linkers and their configuration read the file `name`."""
    if posixpath.dirname(name) in platform.library_dirs:
        return name.endswith(".a") or (is_link and name.endswith(".so"))
    tops = (f"{d}/{tool}/" for d in platform.library_dirs for tool in ("pkgconfig", "cmake"))
    return name.startswith(("include/", "share/pkgconfig/", *tops))


def write_listing(out: str, package: str, directories: Iterable[str], platform: Platform) -> None:
    """Write into `out` the list of headers and link-time files found in `directories`.

    Each directory is one unpacked package. Header-only packages are not listed.
    """
    names: list[str] = []
    for directory in directories:
        found = [
            name
            for entry in disk.walk(directory)
            if not entry.is_dir(follow_symlinks=False)
            if is_for_linking(
                name := entry.path[len(directory) + 1 :], entry.is_symlink(), platform
            )
        ]
        if any(posixpath.dirname(name) in platform.library_dirs for name in found):
            names += found
    if names:
        os.makedirs(os.path.dirname(file := f"{out}/{listing_of(package)}"), exist_ok=True)
        disk.write_new(file, os.fsencode("\0".join(sorted(names))))
