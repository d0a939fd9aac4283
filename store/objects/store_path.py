"""A store path on disk: in a store, an export or a published tree."""

import errno
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from derivations.file_tree import Tree
from derivations.graph_walk import dependencies_first, nearest_first
from derivations.recipes.platforms import Platform
from store.base.disk import read_bytes, remove_tree
from store.errors import StoreError
from store.objects.manifest import (
    GENERATED,
    MANIFEST_FILE,
    PLACE_FILE,
    TREE_FILE,
    Manifest,
    Reference,
    damaged,
    decode_manifest,
    decode_tree,
)
from store.objects.store_path_syntax import PATH_GLOB, is_store_path, name_of, store_path_in

# Begins the name of a directory that is on its way out.
ASIDE = ".removed-"


class StorePath:
    """The store path `path` below `root`. Its manifest and listing are read at their first use."""

    def __init__(self, root: str, path: str) -> None:
        self.root = root
        self.path = path
        self.location = f"{root}/{path}"
        self.name = name_of(path)
        # What `staged_package` has made of this path, so that many builds share it.
        self.staged: dict[object, object] = {}
        # While it is being checked: where each file with sites lies as it was before relocation.
        self.sealed_files: dict[str, str] = {}

    @cached_property
    def manifest(self) -> Manifest:
        manifest = decode_manifest(self._read(MANIFEST_FILE), f"{self.location}/{MANIFEST_FILE}")
        if manifest.path != self.path:
            raise damaged(self.location, f"its manifest is that of {manifest.path}")
        return manifest

    @cached_property
    def tree(self) -> Tree:
        return decode_tree(self._read(TREE_FILE), self.manifest, f"{self.location}/{TREE_FILE}")

    @cached_property
    def outline(self) -> Tree:
        """Its listing without what lies inside its Python packages, which is quicker to read."""
        label, site_packages = f"{self.location}/{TREE_FILE}", self.platform.site_packages
        return decode_tree(self._read(TREE_FILE), self.manifest, label, site_packages)

    @cached_property
    def site_values(self) -> dict[str, str]:
        """Map each package whose location is written into this path's files to that location."""
        try:
            raw = msgspec.msgpack.decode(self._read(PLACE_FILE), type=dict[str, bytes])
        except msgspec.DecodeError as error:
            raise damaged(f"{self.location}/{PLACE_FILE}", str(error)) from None
        return {name: os.fsdecode(value) for name, value in raw.items()}

    @property
    def platform(self) -> Platform:
        return self.manifest.derivation.platform

    @property
    def requires(self) -> list[str]:
        """The names of the package's direct run-time dependencies."""
        return [d.name for d in self.manifest.derivation.dependencies if d.kind == "run"]

    @property
    def reference(self) -> Reference:
        return Reference(self.name, self.path, self.manifest.content)

    def links(self) -> list[str]:
        """Return the target of each link to a dependency, in the package's `.store/deps`.

        A target is absolute if the dependency lies outside this store.
        """
        directory = f"{self.location}/{GENERATED}/deps"
        try:
            return [os.readlink(f"{directory}/{name}") for name in os.listdir(directory)]
        except OSError:
            return []

    def dependency(self, reference: Reference) -> "StorePath":
        """Return the store path that the link for `reference` leads to. It may be absent."""
        try:
            text = os.readlink(f"{self.location}/{GENERATED}/deps/{reference.name}")
        except OSError:
            text = ""
        root = text.removesuffix(f"/{reference.path}") if text.startswith("/") else self.root
        return StorePath(root, reference.path)

    def _read(self, name: str) -> bytes:
        try:
            return read_bytes(f"{self.location}/{name}")
        except FileNotFoundError:
            raise damaged(self.location, f"{name} is missing") from None

    def __repr__(self) -> str:
        return f"StorePath({self.location})"


def unregistered_path(manifest: Manifest, tree: Tree, directory: str) -> StorePath:
    """Return a store path whose files, `tree`, still lie in a build's `directory`."""
    path = StorePath("", manifest.path)
    path.location, path.manifest = directory, manifest
    path.tree = path.outline = tree
    return path


def closure_of(
    paths: Iterable[StorePath],
    follow: Callable[[StorePath, Reference], StorePath] = StorePath.dependency,
) -> list[StorePath]:
    """Return `paths` and all that they need at run time, dependencies first."""

    # A reference is followed only once, however many paths have it.
    found: dict[str, StorePath] = {}
    # A path that links to its whole closure lists it in order, so those manifests need no reading.
    listed_whole: set[str] = set()

    def tops() -> Iterator[str]:
        for top in paths:
            found.setdefault(top.path, top)
            yield top.path

    def needs(relative: str) -> Iterator[str]:
        if relative in listed_whole:
            return
        path = found[relative]
        manifest = path.manifest
        for used in manifest.requires if manifest.unlinked else manifest.references:
            if used.path not in found:
                found[used.path] = follow(path, used)
                if not manifest.unlinked:
                    listed_whole.add(used.path)
                yield used.path

    return [found[relative] for relative in dependencies_first(tops(), needs)]


def resting_on(closure: Sequence[StorePath], paths: Iterable[str]) -> set[str]:
    """Return the relative `paths`, and the members of `closure` that depend on any of them."""
    if not (found := set(paths)):
        return found
    users = defaultdict(list)
    for path in closure:
        for used in path.manifest.references:
            users[used.path].append(path.path)
    return set(nearest_first(found, users.__getitem__))


def needed_by(closure: Sequence[StorePath], paths: Iterable[str]) -> set[str]:
    """Return the relative `paths`, and the members of `closure` that any of them depends on."""
    members = {path.path: path for path in closure}

    def needs(relative: str) -> list[str]:
        if relative not in members:
            return []
        return [used.path for used in members[relative].manifest.references]

    return set(nearest_first(paths, needs))


def path_below(root: str, path: str) -> StorePath | None:
    """Return the store path `path` below `root`, or None if it has no `.store` directory."""
    return StorePath(root, path) if os.path.isdir(f"{root}/{path}/{GENERATED}") else None


def area_gone(path: StorePath, needed: StorePath) -> StoreError:
    return StoreError(
        "area-gone",
        f"{path.location} needs {needed.path} from the area {needed.root}, where it is not",
        "mount that area, name one that has the path with --reference, "
        f"or run `store realise {needed.name}` first",
    )


def set_aside(location: str) -> str:
    """Rename a directory to a hidden name, and return that name for later removal.

    It stays in its parent: that takes no free space, and no right to write to the directory itself.
    """
    aside = f"{os.path.dirname(location)}/{ASIDE}{os.urandom(4).hex()}"
    try:
        os.rename(location, aside)
    except OSError as error:
        # An overlay, such as CVMFS's, cannot rename a directory of its lower layer.
        if error.errno not in (errno.EXDEV, errno.ENOSPC, errno.EDQUOT):
            raise
        remove_tree(location)
    return aside


def lying_aside(root: str) -> list[str]:
    """Return the directories that `set_aside` renamed and that were then not removed."""
    import glob

    tops = ("*/*/*", f"{GENERATED}/views", f"{GENERATED}/kept/*", f"{GENERATED}/logs/*/*/*")
    patterns = (f"{top}/{ASIDE}{'[0-9a-f]' * 8}" for top in tops)
    return [f"{root}/{name}" for p in patterns for name in glob.glob(p, root_dir=root)]


def list_paths(root: str) -> list[StorePath]:
    """Every store path below `root`."""
    import glob

    names = sorted(filter(is_store_path, glob.glob(PATH_GLOB, root_dir=root)))
    return [path for name in names if (path := path_below(root, name))]


def content_conflicts(closure: Sequence[StorePath]) -> list[str]:
    """Warn of each dependency in `closure` whose bytes differ from those built against.

    Returns the warnings. It happens if two builds with the same id gave different files.
    """
    here = {path.path: path.manifest.content for path in closure}
    return [
        f"{path.path} was built against content {used.content[:12]} of {used.path}, "
        f"but the one here has {here[used.path][:12]}: that id does not reproduce"
        for path in closure
        for used in path.manifest.references
        if here.get(used.path, used.content) != used.content
    ]


def path_at(directory: str) -> StorePath | None:
    """Return the store path whose directory is `directory`, or None if that is no store path."""
    real = os.path.realpath(directory)
    relative = store_path_in(real)
    return path_below(real.removesuffix(f"/{relative}"), relative) if relative else None
