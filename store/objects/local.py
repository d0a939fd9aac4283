"""The store on this machine."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from derivations.tree import Tree, map_files
from store import disk
from store.errors import StoreError
from store.objects.manifest import Manifest
from store.objects.path import StorePath
from store.objects.pool import Pool
from store.objects.workspace import Workspace, clear_leftovers

if TYPE_CHECKING:
    from store.index import Index


class Store:
    """Store paths lie below `root`, and all else below `root/.store`.

    `areas` are read-only trees whose paths are used where they lie.
    """

    def __init__(self, root: str, areas: Sequence[str] = ()) -> None:
        self.root = root
        self.areas = tuple(areas)
        self.state = f"{root}/.store"
        self.pool = Pool(f"{self.state}/objects")
        self._found: dict[str, StorePath] = {}
        self._workspace: Workspace | None = None
        self._mutex = threading.Lock()

    @cached_property
    def index(self) -> "Index":
        from store.index import Index

        return Index(self.root)

    @property
    def workspace(self) -> Workspace:
        with self._mutex:
            if self._workspace is None:
                self._workspace = Workspace(self.state)
                clear_leftovers(self.state)
            return self._workspace

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()
        self._workspace = None
        self._found.clear()

    def peek(self, path: str) -> StorePath | None:
        """The store path at the relative `path`, if there is one. Writes nothing."""
        for root in (self.root, *self.areas):
            if path not in self._found and os.path.isdir(f"{root}/{path}"):
                self._found[path] = StorePath(root, path)
        return self._found.get(path)

    def find(self, path: str) -> StorePath | None:
        """Like `peek`, and gc then leaves the path alone until `close`."""
        self.hold(path)
        if not os.path.isdir(f"{self.root}/{path}"):
            self._found.pop(path, None)
        return self.peek(path)

    def hold(self, path: str) -> None:
        if os.access(self.root, os.W_OK) or not os.path.exists(self.root):
            self.workspace.hold(path)

    def hold_through_exec(self) -> None:
        """What is held stays so for as long as the program that replaces this one runs."""
        if self._workspace:
            self._workspace.keep_after_exec()

    def closure(self, paths: Iterable[StorePath]) -> list[StorePath]:
        """`paths` and all that they need at run time, dependencies first."""
        found: dict[str, StorePath] = {}
        for path in paths:
            for reference in path.manifest.references:
                if (used := self.peek(reference.path)) is None:
                    raise StoreError(
                        "damaged",
                        f"{path.location} needs {reference.path}, which is not in the store",
                        f"run `store realise {reference.name}` or `store verify --repair`",
                    )
                found.setdefault(used.path, used)
            found.setdefault(path.path, path)
        return list(found.values())

    def references(self, manifest: Manifest) -> list[StorePath]:
        return [self.peek(r.path) or StorePath(self.root, r.path) for r in manifest.references]

    def log_file(self, path: str) -> str:
        return f"{self.state}/logs/{path}.log"

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """An empty folder on the store's file system, removed afterwards."""
        folder = self.workspace.scratch()
        try:
            yield folder
        finally:
            disk.remove_tree(folder)

    def making(
        self, path: str, waiting: Callable[[], None] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Held by whoever makes `path`, so that it is made once."""
        return disk.locked(f"{self.state}/locks/{path[-32:]}", waiting=waiting)

    def register(self, folder: str, manifest: Manifest, tree: Tree) -> StorePath:
        """Move `folder`, which holds `tree` in placeholder form, into the store.

        The caller holds `making`. Even after a power cut, the path is there whole or not at all.
        """
        from store.objects.place import Place, freeze, settle

        self.hold(manifest.path)
        files = [path for path, entry in tree.items() if entry.is_file]
        map_files(lambda path: self.pool.adopt(f"{folder}/{path}", tree[path]), files)
        references = self.references(manifest)
        elsewhere = {used.name: used.location for used in references if used.root != self.root}
        manifests = [used.manifest for used in references]
        settle(folder, manifest, tree, manifests, Place(self.root, elsewhere))
        freeze(folder, tree)
        # The index is only ever a hint, so it may know of a path early but must not miss one.
        self.index.record(manifest)
        location = f"{self.root}/{manifest.path}"
        os.makedirs(os.path.dirname(location), exist_ok=True)
        disk.sync_file_system(folder)
        os.rename(folder, location)
        os.chmod(location, 0o555)
        os.utime(location, (disk.EPOCH, disk.EPOCH))
        disk.sync_folder(os.path.dirname(location))
        path = self._found[manifest.path] = StorePath(self.root, manifest.path)
        path.manifest, path.tree = manifest, tree
        return path

    def cached_folder(self, kind: str, key: str, make: Callable[[str], None]) -> str:
        """`.store/<kind>/<key>`, which `make(folder)` creates if it is not there yet."""
        self.hold(f".store/{kind}/{key}")
        folder = f"{self.state}/{kind}/{key}"
        if not os.path.isdir(folder):
            with self.making(key), self.scratch() as scratch:
                if not os.path.isdir(folder):
                    make(f"{scratch}/new")
                    os.makedirs(os.path.dirname(folder), exist_ok=True)
                    disk.sync_file_system(scratch)
                    os.rename(f"{scratch}/new", folder)
                    os.chmod(folder, 0o555)
        return folder
