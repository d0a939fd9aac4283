"""Check, before publishing, for files that CVMFS would drop, alter or refuse."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from derivations.file_tree import Entry, Tree
from store.base.detect_directory_kind import AREA_RECORD
from store.base.units import size_text
from store.base.untrusted_directories import below
from store.errors import StoreError
from store.objects.generated_trees import listing
from store.objects.published_area import CATALOG, CATALOG_MARKERS, VIEWS
from store.objects.store_path import StorePath
from store.publish.cvmfs_server import CvmfsLimits
from store.publish.destination import OnCvmfs
from store.publish.plan import Plan
from store.publish.remember_published_areas import SEARCH_DEPTH
from store.seal.output_being_sealed import is_listed

_DROPPED = (".wh.", ".cvmfsgraft-")
_VARIABLE = re.compile(r"\$\(.*\)", re.DOTALL)
_SHOWN = 20


def check_for_cvmfs(plan: Plan, cvmfs: OnCvmfs, view: str) -> list[str]:
    """Raise StoreError if CVMFS cannot hold what `plan` would publish. Else return warnings."""
    problems = _Problems(cvmfs.limits)
    problems.check_place(cvmfs.sub)
    new = [AREA_RECORD, *plan.files]
    for copy in plan.new:
        elsewhere = plan.place_of(copy).elsewhere
        links: Tree = {name: Entry("link", text) for name, text in elsewhere.items()}
        problems.check_tree(copy.path.path, copy.path.tree, set(_variable_links(copy.path)))
        problems.check_tree(f"{copy.path.path}/.store/deps", links)
        new.append(copy.path.path)
    for version, layout in plan.views.items():
        tree = listing(layout)
        texts = {c.path.tree[name].value for c in plan.in_view for name in _variable_links(c.path)}
        meant = {name for name, entry in tree.items() if entry.value in texts}
        problems.check_tree(f"{VIEWS}/{view}", tree, meant)
        new += [version, f"{VIEWS}/{view}"]
    if cvmfs.root:
        names = [posixpath.join(cvmfs.sub, name) for name in new]
        for directory, entries in _outer_catalogs(cvmfs.root, names, cvmfs.sub).items():
            problems.check_catalog(f"/{directory}", entries, is_root=not directory)
    warnings = problems.conclude()
    if plan.area.baselines and cvmfs.sub.count("/") >= SEARCH_DEPTH:
        warnings.append(
            f"this area lies more than {SEARCH_DEPTH} directories deep, so retiring its baseline "
            "from another store notices it only with --used-by"
        )
    return warnings + [
        f"the baseline {area} is not on CVMFS, so clients must have it mounted too"
        for area in plan.area.baselines
        if "/cvmfs/" not in area
    ]


class _Problems:
    def __init__(self, limits: CvmfsLimits) -> None:
        self._limits = limits
        self._faults: list[str] = []
        self._excesses: list[str] = []

    def check_tree(self, top: str, tree: Tree, meant: Collection[str] = ()) -> None:
        """Note the files of `tree`, to be published at `top`, that CVMFS would drop or alter.

        `meant` names the links whose `$(VAR)` is there on purpose, for CVMFS to expand.
        """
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
            elif entry.kind == "link" and _VARIABLE.search(entry.value) and name not in meant:
                self._faults.append(f"clients would expand the link {top}/{name} -> {entry.value}")
            elif 0 < limit < entry.size:
                sizes = f"{size_text(entry.size)}, and the limit is {size_text(limit)}"
                self._excesses.append(f"{top}/{name} has {sizes}")
        for directory, count in counts.items():
            self.check_catalog(f"{top}/{directory}".rstrip("/"), count, is_root=False)

    def check_place(self, directory: str) -> None:
        if any(part.startswith(_DROPPED) or part == CATALOG for part in directory.split("/")):
            self._faults.append(f"the directory {directory} cannot have that name")

    def check_catalog(self, directory: str, entries: int, is_root: bool) -> None:
        limit = self._limits.root_catalog if is_root else self._limits.nested_catalog
        if 0 < limit < entries:
            self._excesses.append(
                f"the {'root' if is_root else 'nested'} catalog at {directory} would have "
                f"{entries} entries, and the limit is {limit}"
            )

    def conclude(self) -> list[str]:
        """Raise StoreError if CVMFS cannot hold the files checked so far. Else return warnings."""
        found = self._faults + self._excesses if self._limits.enforced else self._faults
        if not found:
            return self._excesses
        if len(found) > _SHOWN:
            found[_SHOWN:] = [f"and {len(found) - _SHOWN} more"]
        raise StoreError(
            "unfit-for-cvmfs",
            "this cannot go on CVMFS as it is:" + "".join(f"\n  {line}" for line in found),
            "nothing was changed; rename such a file or list it under [seal] remove, list a link "
            "that is to expand under [seal] keep-links, or raise the limit in server.conf",
        )


def _variable_links(path: StorePath) -> Iterator[str]:
    """Yield the links in `path` whose `$(VAR)` is there on purpose, for CVMFS to expand.

    A recipe declares them. A tree from `store add` has no recipe, so its dangling links count.
    """
    derivation = path.manifest.derivation
    for name, entry in path.tree.items():
        if entry.kind == "link" and _VARIABLE.search(entry.value):
            literal = posixpath.normpath(posixpath.join(posixpath.dirname(name), entry.value))
            if is_listed(name, derivation.seal.keep_links) or (
                derivation.added and literal not in path.tree
            ):
                yield name


def _outer_catalogs(root: str, new: Iterable[str], area: str) -> dict[str, int]:
    """Return the future number of entries of each CVMFS catalog that gains any of the `new` names.

    Catalogs are keyed by their directory, relative to `root`. The directory `area` becomes one.
    """

    def catalog_of(name: str) -> str:
        while name := posixpath.dirname(name):
            if name == area or os.path.exists(f"{root}/{name}/{CATALOG}"):
                break
        return name

    missing: set[str] = set()
    for name in new:
        while name and name not in missing and not os.path.lexists(f"{root}/{name}"):
            missing.add(name)
            name = posixpath.dirname(name)
    gains = Counter(map(catalog_of, missing))
    return {directory: gain + _entries(f"{root}/{directory}") for directory, gain in gains.items()}


def _entries(top: str) -> int:
    def is_same_catalog(directory: str) -> bool:
        return not any(os.path.exists(f"{directory}/{marker}") for marker in CATALOG_MARKERS)

    return sum(1 for _ in below(top, is_same_catalog))
