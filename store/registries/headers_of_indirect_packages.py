"""List the headers and link-time files of packages that were imported only as dependencies.

The recipe did not ask for those packages, so builds that use the recipe do not see these files.
"""

import functools
import os
import posixpath
from collections.abc import Iterable

from derivations.recipes.platforms import Platform
from store.base import disk
from store.base.untrusted_directories import make_directories
from store.objects.reusable_unpacked_layers import Layer


def listing_of(package: str) -> str:
    """Return the path of the NUL-separated list of files that `package` hides from builds."""
    return f"share/store/pulled-in/{package}"


def is_for_linking(name: str, is_link: bool, platform: Platform) -> bool:
    """Return whether only compilers, linkers and their configuration read the file `name`."""
    if name.rpartition("/")[0] in platform.library_dirs:
        return name.endswith(".a") or (is_link and name.endswith(".so"))
    return name.startswith(_directories_for_linking(*platform.library_dirs))


@functools.cache
def _directories_for_linking(*library_dirs: str) -> tuple[str, ...]:
    below = (f"{d}/{tool}/" for d in library_dirs for tool in ("pkgconfig", "cmake"))
    return ("include/", "share/pkgconfig/", *below)


def write_listing(out: str, package: str, layers: Iterable[Layer], platform: Platform) -> None:
    """Write into `out` the list of headers and link-time files found in `layers`.

    Each layer is one unpacked package. Header-only packages are not listed.
    """
    names: list[str] = []
    for layer in layers:
        found = [
            name
            for name, member in layer.members.items()
            if member.kind != "dir" and is_for_linking(name, member.kind == "link", platform)
        ]
        if any(posixpath.dirname(name) in platform.library_dirs for name in found):
            names += found
    if names:
        make_directories(out, posixpath.dirname(listing := listing_of(package)))
        disk.write_new(f"{out}/{listing}", os.fsencode("\0".join(sorted(names))))
