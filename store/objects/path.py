"""A store path on disk: in a store, an export or a published tree."""

import os
from collections.abc import Sequence
from functools import cached_property

import msgspec

from derivations.platforms import Platform
from derivations.tree import Tree
from store.disk import read_bytes
from store.objects.manifest import (
    MANIFEST_FILE,
    PLACE_FILE,
    TREE_FILE,
    Manifest,
    Reference,
    damaged,
    decode_manifest,
    decode_tree,
)


class StorePath:
    """Reads its manifest and tree when they are first asked for."""

    def __init__(self, root: str, path: str) -> None:
        self.root = root
        self.path = path
        self.location = f"{root}/{path}"
        self.name = path.split("/")[2]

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
    def site_values(self) -> dict[str, str]:
        """The absolute path that each package's sites were last rewritten to."""
        try:
            raw = msgspec.msgpack.decode(self._read(PLACE_FILE), type=dict[str, bytes])
        except msgspec.DecodeError as error:
            raise damaged(f"{self.location}/{PLACE_FILE}", str(error)) from None
        return {name: os.fsdecode(value) for name, value in raw.items()}

    @property
    def platform(self) -> Platform:
        return self.manifest.derivation.platform

    @property
    def reference(self) -> Reference:
        return Reference(self.name, self.path, self.manifest.content)

    def _read(self, name: str) -> bytes:
        try:
            return read_bytes(f"{self.location}/{name}")
        except FileNotFoundError:
            raise damaged(self.location, f"{name} is missing") from None

    def __repr__(self) -> str:
        return f"StorePath({self.location})"


def list_paths(root: str) -> list[StorePath]:
    """Every store path below `root`."""
    import glob

    found = glob.glob(f"*/*/*/*-{'[0-9a-f]' * 32}", root_dir=root)
    marked = (path for path in sorted(found) if os.path.isdir(f"{root}/{path}/.store"))
    return [StorePath(root, path) for path in marked]


def content_conflicts(closure: Sequence[StorePath]) -> list[str]:
    """An id that does not reproduce can have other content here than a dependant was built on."""
    here = {path.path: path.manifest.content for path in closure}
    return [
        f"{path.path} was built against content {used.content[:12]} of {used.path}, "
        f"but the one here has {here[used.path][:12]}: that id does not reproduce"
        for path in closure
        for used in path.manifest.references
        if here.get(used.path, used.content) != used.content
    ]
