"""Check that a new package and its run-time dependencies can be merged into one prefix."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from derivations.derivation import Step, closure
from derivations.file_tree import Tree
from store.base.harmless_file_collisions import may_clash
from store.objects.manifest import Manifest
from store.objects.store_path import StorePath, unregistered_path
from store.views.choose_gpu_backend import split_by_backend
from store.views.link_pin_directories import pin_outlines
from store.views.merge_and_collision_rules import Package, merge


def require_one_prefix(
    manifest: Manifest, tree: Tree, out: str, required: Sequence[StorePath]
) -> None:
    """Raise StoreError if the new package in `out` and the paths `required` collide."""
    new = unregistered_path(manifest, tree, out)
    paths = [*required, new]
    has_variants = any(path.manifest.derivation.backend for path in paths)
    for part in split_by_backend([new], paths).values() if has_variants else [paths]:
        merge([part], pin_outlines(part))


class _Prefix(NamedTuple):
    steps: Sequence[Step]
    # The digest of each file that the packages made so far hold.
    files: dict[str, str]


class _Unbuilt(msgspec.Struct, frozen=True, dict=True):
    """Takes the place of a package that is yet to be made, so that an error has the whole chain."""

    name: str
    requires: tuple[str, ...]
    location: str = ""

    @property
    def tree(self) -> Tree:
        return {}


class EarlyCollisions:
    """Finds a collision as soon as both packages exist, before what needs both is built.

    `missing` are the builds of one command, and `made` has the store paths that exist so far.
    """

    def __init__(self, missing: Sequence[Step], made: Mapping[Step, StorePath]) -> None:
        self._lock = threading.Lock()
        self._made = dict(made)
        scripts = {step for step in missing if step.derivation.script}
        below = {needed for step in missing for needed in step.needs("run")}
        prefixes = (closure([step], "run") for step in missing if step not in below)
        # For each package, the prefixes that it will share. Variants never share one.
        self._prefixes: dict[Step, list[_Prefix]] = defaultdict(list)
        for steps in prefixes:
            needed = steps[:-1]
            if scripts.intersection(needed) and not any(s.derivation.backend for s in needed):
                prefix = _Prefix(steps, {})
                for step in needed:
                    self._prefixes[step].append(prefix)
        for step, path in made.items():
            self.add(step, path)

    def add(self, step: Step, path: StorePath) -> None:
        """Note that `path` exists. Raises StoreError if it collides with one in the same prefix."""
        with self._lock:
            self._made[step] = path
            for prefix in self._prefixes.get(step, ()):
                is_suspect = False
                for name, entry in path.tree.items():
                    if entry.is_file and "/" in name and not may_clash(name):
                        is_suspect |= prefix.files.setdefault(name, entry.value) != entry.value
                if is_suspect:
                    merge([list(map(self._package, prefix.steps))])

    def _package(self, step: Step) -> Package:
        return self._made.get(step) or _Unbuilt(step.name, tuple(s.name for s in step.needs("run")))
