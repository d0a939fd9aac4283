"""Find what CVMFS would drop, expand or refuse. Only reads."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from derivations.tree import Tree
from store.base.units import size_text
from store.base.untrusted_directories import below
from store.errors import StoreError
from store.objects.area import CATALOG, CATALOG_MARKERS
from store.objects.path import StorePath
from store.publish.cvmfs_server import CvmfsLimits
from store.seal.output import is_listed

_DROPPED = (".wh.", ".cvmfsgraft-")
_VARIABLE = re.compile(r"\$\(.*\)", re.DOTALL)
_SHOWN = 20


class Hazards:
    def __init__(self, limits: CvmfsLimits) -> None:
        self._limits = limits
        self._faults: list[str] = []
        self._excesses: list[str] = []

    def check_tree(self, top: str, tree: Tree, is_meant: Callable[[str], bool]) -> None:
        """`tree` is to be the nested catalog `top`. Links that are meant may hold variables."""
        marked = {posixpath.dirname(name) for name in tree if name.endswith(f"/{CATALOG}")}
        catalog_of, counts, limit = {"": ""}, Counter[str](), self._limits.file_size
        for name, entry in tree.items():
            parent, _, base = name.rpartition("/")
            counts[catalog_of[parent]] += 1
            if entry.kind == "dir":
                catalog_of[name] = name if name in marked else catalog_of[parent]
            if base.startswith(_DROPPED):
                self._faults.append(f"{top}/{name} would vanish, for its name")
            elif base == CATALOG and not entry.is_file:
                self._faults.append(f"{top}/{name} is not a file, as a catalog marker must be")
            elif entry.kind == "link" and _VARIABLE.search(entry.value) and not is_meant(name):
                self._faults.append(f"clients would expand the link {top}/{name} -> {entry.value}")
            elif 0 < limit < entry.size:
                sizes = f"{size_text(entry.size)}, and the limit is {size_text(limit)}"
                self._excesses.append(f"{top}/{name} has {sizes}")
        for folder, count in counts.items():
            self.check_catalog(f"{top}/{folder}".rstrip("/"), count, is_root=False)

    def check_place(self, folder: str) -> None:
        if any(part.startswith(_DROPPED) or part == CATALOG for part in folder.split("/")):
            self._faults.append(f"the directory {folder} cannot have that name")

    def check_catalog(self, folder: str, entries: int, is_root: bool) -> None:
        limit = self._limits.root_catalog if is_root else self._limits.nested_catalog
        if 0 < limit < entries:
            self._excesses.append(
                f"the {'root' if is_root else 'nested'} catalog at {folder} would have "
                f"{entries} entries, and the limit is {limit}"
            )

    def conclude(self) -> list[str]:
        """Raise for all that would go wrong, or else return what CVMFS would only warn of."""
        if not (found := self._faults + self._excesses * self._limits.enforced):
            return self._excesses
        if len(found) > _SHOWN:
            found[_SHOWN:] = [f"and {len(found) - _SHOWN} more"]
        raise StoreError(
            "unfit-for-cvmfs",
            "this cannot go on CVMFS as it is:" + "".join(f"\n  {line}" for line in found),
            "nothing was changed; rename such a file or list it under [seal] remove, list a link "
            "that is to expand under [seal] keep-links, or raise the limit in server.conf",
        )


def meant_links(path: StorePath) -> Iterator[str]:
    """Its links that are to be expanded. An added tree has no recipe that could declare them."""
    derivation = path.manifest.derivation
    for name, entry in path.tree.items():
        if entry.kind == "link" and _VARIABLE.search(entry.value):
            literal = posixpath.normpath(posixpath.join(posixpath.dirname(name), entry.value))
            if is_listed(name, derivation.seal.keep_links) or (
                derivation.added and literal not in path.tree
            ):
                yield name


def outer_catalogs(root: str, new: Iterable[str], markers: Iterable[str]) -> dict[str, int]:
    """The entries that each catalog will have which gains any of `new`, by its directory.

    Names are relative to the repository at `root`. `markers` are those that gain a marker.
    """
    marked = set(markers)

    def catalog_of(name: str) -> str:
        while name := posixpath.dirname(name):
            if name in marked or os.path.exists(f"{root}/{name}/{CATALOG}"):
                break
        return name

    missing: set[str] = set()
    for name in new:
        while name and name not in missing and not os.path.lexists(f"{root}/{name}"):
            missing.add(name)
            name = posixpath.dirname(name)
    gains = Counter(map(catalog_of, missing))
    return {folder: gain + _entries(f"{root}/{folder}") for folder, gain in gains.items()}


def _entries(top: str) -> int:
    def is_same_catalog(folder: str) -> bool:
        return not any(os.path.exists(f"{folder}/{marker}") for marker in CATALOG_MARKERS)

    return sum(1 for _ in below(top, is_same_catalog))
