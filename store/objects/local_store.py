"""The store on this machine."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from derivations.file_hashing import map_files
from derivations.file_tree import Entry, Tree
from derivations.graph_walk import by_height, nearest_first
from store.base import disk, file_locks
from store.errors import StoreError
from store.objects.hard_link_pool import Pool
from store.objects.manifest import Manifest, Reference, in_listing_order
from store.objects.process_work_directory import Workspace, clear_leftovers, pool_lock
from store.objects.store_path import StorePath, area_gone, closure_of, path_below
from store.objects.store_path_syntax import id_of, is_store_path

if TYPE_CHECKING:
    from store.objects.build_database import Index


class NewPath(NamedTuple):
    """A store path that is yet to be registered. `Store.register` describes the fields."""

    directory: str
    manifest: Manifest
    tree: Tree
    for_pool: Mapping[str, Entry] | None = None

    def files_to_pool(self) -> Mapping[str, Entry]:
        if self.for_pool is not None:
            return self.for_pool
        return {f"{self.directory}/{name}": e for name, e in self.tree.items() if e.is_file}


class Store:
    """A store. Its store paths lie below `root`, and all else below `root/.store`.

    `areas` are read-only published directories whose paths are used where they lie. If the store is
    read-only or another user's, the temporary files that a command needs go below `cache`.
    """

    def __init__(self, root: str, areas: Sequence[str] = (), cache: str = "") -> None:
        self.root = root
        # The root of the paths that a build's views hold as hard links, and not as mounts.
        self.linked_root = root
        self._named_areas = areas
        self.state = f"{root}/.store"
        self._cache = cache
        self._found: dict[str, StorePath] = {}
        self._followed: set[str] = set()
        self._workspace: Workspace | None = None
        self._mutex = threading.Lock()

    @cached_property
    def writable(self) -> bool:
        """Whether we own the store and may write to it."""
        if os.path.isdir(self.state):
            return os.access(self.state, os.W_OK) and disk.is_own(self.state)
        return os.access(self.root, os.W_OK) or not os.path.exists(self.root)

    def require_writable(self) -> None:
        if not self.writable:
            raise StoreError(
                "read-only-store",
                f"the store {self.root} is read-only or another user's, so it cannot be changed",
                f"set STORE_ROOT to a directory of your own, and give --reference {self.root}",
            )

    @cached_property
    def own_state(self) -> str:
        """The directory for this user's temporary files: `.store`, unless that is read-only."""
        if self.writable or not self._cache:
            return self.state
        return f"{self._cache}/user-{os.geteuid()}"

    @cached_property
    def pool(self) -> Pool:
        def fallback() -> Pool:
            return Pool(f"{self.workspace.directory}/objects")

        return Pool(f"{self.state}/objects", None if self.writable else fallback)

    @cached_property
    def areas(self) -> tuple[str, ...]:
        """The published directories that the user named as references, and those they build on."""
        if not self._named_areas:
            return ()
        from store.objects.published_area import with_baselines

        return tuple(area for area in with_baselines(self._named_areas) if area != self.root)

    @cached_property
    def index(self) -> "Index":
        from store.objects.build_database import Index

        return Index(self.root)

    @property
    def workspace(self) -> Workspace:
        with self._mutex:
            if self._workspace is None:
                self._workspace = Workspace(self.own_state)
                clear_leftovers(self.own_state)
            return self._workspace

    def close(self) -> None:
        if self._workspace:
            self._workspace.close()
        self._workspace = None
        self._found.clear()
        self._followed.clear()

    def peek(self, path: str) -> StorePath | None:
        """Find the relative store path `path` here or in a published directory. Writes nothing.

        gc may remove it at any time, unless `hold` was called first.
        """
        if path not in self._found:
            if os.path.isdir(f"{self.root}/{path}"):
                self._found[path] = StorePath(self.root, path)
            elif found := self.in_areas(path):
                self._found[path] = found
        return self._found.get(path)

    def location_of(self, path: str) -> str:
        """Return where the relative `path` lies, or where it would be made if it is absent."""
        return found.location if (found := self.peek(path)) else f"{self.root}/{path}"

    def in_areas(self, path: str) -> StorePath | None:
        return next(filter(None, (path_below(area, path) for area in self.areas)), None)

    def built_with(self, build_key: str, path: str) -> Iterator[str]:
        """Yield the store paths that were built from inputs with the digest `build_key`.

        The store's come first. In published directories, only other builds of the same package as
        `path` are looked at.
        """
        yield from self.index.built_with(build_key)
        parent = os.path.dirname(path)
        for area in self.areas:
            if not os.path.isdir(f"{area}/{parent}"):
                continue
            for name in os.listdir(f"{area}/{parent}"):
                with contextlib.suppress(StoreError):
                    other = path_below(area, f"{parent}/{name}")
                    if other and other.manifest.build_key == build_key:
                        yield other.path

    def acquire(self, path: str) -> StorePath | None:
        """Return the store path ready for use, or None if it is absent. This writes to the store.

        The path is protected from gc and counted as used. If a published directory that it depends
        on has gone, it is linked to other copies. A caller that only asks whether a path is there
        calls `peek`.
        """
        self.hold(path)
        found = self.peek(path)
        if not found or found.root != self.root or not self.writable:
            return found
        self._note_use(path)
        # Whoever registered it may have been killed just after the rename.
        close_if_open(found.location)
        for stranded in reversed(self._stranded(found)):
            self._relink(stranded)
        return self.peek(path)

    def _stranded(self, top: StorePath) -> list[StorePath]:
        """Return the paths in the closure of `top` that link to a vanished published directory."""
        stranded = []

        def needs(relative: str) -> list[str]:
            path = top if relative == top.path else StorePath(self.root, relative)
            if _has_lost_link(links := path.links()):
                stranded.append(path)
            own = [text.lstrip("./") for text in links if not text.startswith("/")]
            return [used for used in own if used not in self._followed and is_store_path(used)]

        followed = nearest_first([top.path], needs)
        if not stranded:
            self._followed.update(followed[1:])
        return stranded

    def _relink(self, path: StorePath) -> None:
        """Point `path` at other copies of its dependencies, after the published ones have gone."""
        from store.objects.generated_trees import lay_out
        from store.objects.removal.rescue_edited_files import rescue_foreign

        for reference in path.manifest.references:
            linked = path.dependency(reference)
            if not self.acquire(reference.path) and not os.path.isdir(linked.location):
                raise area_gone(path, linked)
        self.closure([path])
        # Not `making`, which the caller may hold.
        with file_locks.locked(f"{self.state}/locks/relink"), self.scratch() as scratch:
            path = StorePath(path.root, path.path)
            if not _has_lost_link(path.links()):
                self._found[path.path] = path
                return
            rescue_foreign(path)
            lay_out(path.tree, lambda name: self.pool.original(path, name), f"{scratch}/out")
            self.register(f"{scratch}/out", path.manifest, path.tree)

    def hold(self, path: str) -> None:
        """Protect the relative store path `path` from gc until `close`, even if it is absent."""
        if self.writable:
            self.workspace.hold(path)
        # gc may have removed it since an earlier `peek`.
        if (known := self._found.get(path)) and not os.path.isdir(known.location):
            self._found.pop(path, None)

    def hold_through_exec(self) -> None:
        """Keep the paths in use protected from gc after this process `exec`s another program."""
        if self._workspace:
            self._workspace.keep_after_exec()

    def closure(self, paths: Iterable[StorePath]) -> list[StorePath]:
        """Return `paths` and all that they need at run time, dependencies first."""
        return closure_of(paths, self._dependency)

    def _dependency(self, path: StorePath, reference: Reference) -> StorePath:
        # gc knows the closures of our own paths only.
        if path.root != self.root and self._workspace:
            self.hold(reference.path)
        if used := self.peek(reference.path):
            return used
        linked = path.dependency(reference)
        if os.path.isdir(linked.location):
            return self._found.setdefault(linked.path, linked)
        if linked.root != self.root:
            raise area_gone(path, linked)
        raise StoreError(
            "damaged",
            f"{path.location} needs {reference.path}, which is not in the store",
            f"run `store realise {reference.name}` or `store verify --repair`",
        )

    def references(self, manifest: Manifest) -> list[StorePath]:
        return [self.peek(r.path) or StorePath(self.root, r.path) for r in manifest.references]

    def log_file(self, path: str) -> str:
        return f"{self.state}/logs/{path}.log"

    def use_file(self, path: str) -> str:
        """Return the file whose mtime tells gc when a store path or merged prefix was last used."""
        return f"{self.state}/used/{id_of(path)}"

    def _note_use(self, path: str) -> None:
        # A full disk must not keep anyone from running what is there.
        with contextlib.suppress(OSError):
            try:
                os.utime(self.use_file(path))
            except FileNotFoundError:
                os.makedirs(f"{self.state}/used", exist_ok=True)
                os.close(os.open(self.use_file(path), os.O_WRONLY | os.O_CREAT, 0o666))

    def keeping_pool(self) -> contextlib.AbstractContextManager[None]:
        """Return a lock under which gc removes nothing from the store's pool of shared files."""
        if not self.writable and not os.access(pool_lock(self.state), os.R_OK):
            return contextlib.nullcontext()
        return file_locks.locked(pool_lock(self.state), shared=True)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[str]:
        """Yield an empty directory on the store's file system, and remove it afterwards."""
        directory = self.workspace.scratch()
        try:
            yield directory
        finally:
            disk.remove_tree(directory)

    def making(
        self, path: str, waiting: Callable[[], None] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Return the lock that the maker of `path` holds, so that it is made once."""
        self.require_writable()
        # gc removes the lock files of what is not held.
        self.hold(path)
        return file_locks.locked(f"{self.state}/locks/{id_of(path)}", waiting=waiting)

    def register(
        self,
        directory: str,
        manifest: Manifest,
        tree: Tree,
        for_pool: Mapping[str, Entry] | None = None,
    ) -> StorePath:
        """Move the built `directory`, which holds `tree`, into the store, and relocate it there.

        Its files must still have the sandbox's prefixes. It replaces a path that is there. The
        caller holds the lock `making`. Even after a power cut, the path is there whole or not at
        all. `for_pool` are the finished files to share through the pool, by default all of `tree`.
        """
        return self.register_all([NewPath(directory, manifest, tree, for_pool)])[0]

    def register_all(self, paths: Sequence[NewPath]) -> list[StorePath]:
        """Do what `register` does for each of `paths`, which has dependencies first.

        They share their syncs. Even after a power cut, none is there without its references.
        """
        if not paths:
            return []
        for new in paths:
            self.hold(new.manifest.path)
        if files := {file: entry for new in paths for file, entry in new.files_to_pool().items()}:
            # Else a power cut could leave a pooled file with holes, which later paths would share.
            disk.sync_file_system(paths[0].directory)
            map_files(lambda file: self.pool.adopt(file, files[file]), list(files))
        with self.scratch() as scratch:
            directories = self._relocate_all(paths, scratch)
            # The index is only ever a hint, so it may know of a path early but must not miss one.
            self.index.record(*(new.manifest for new in paths))
            needs = {n.manifest.path: [r.path for r in n.manifest.references] for n in paths}
            rounds = [
                {directories[path]: f"{self.root}/{path}" for path in level}
                for level in by_height(needs)
            ]
            disk.commit_in_rounds(rounds, _put_in_place)
        registered = []
        for directory, manifest, tree, _ in paths:
            disk.remove_tree(directory)
            self._note_use(manifest.path)
            path = self._found[manifest.path] = StorePath(self.root, manifest.path)
            # Sealing breaks ties by this order, so it must be the one that a later command reads.
            path.manifest, path.tree = manifest, in_listing_order(tree)
            registered.append(path)
        return registered

    def _relocate_all(self, paths: Sequence[NewPath], scratch: str) -> dict[str, str]:
        """Make `paths` ready to be renamed into the store, and return the directory of each.

        Relocating a path looks into its references, and follows their links to their own. So those
        that are not in the store yet move to `scratch`, which is laid out like a store.
        """
        from store.objects.generated_trees import make_read_only
        from store.objects.relocate import Place, relocate

        needed = {used.path for new in paths for used in new.manifest.references}
        waiting: dict[str, StorePath] = {}
        directories, own_roots = {}, (self.root, scratch)
        for directory, manifest, tree, _ in paths:
            references = [waiting.get(used.path, used) for used in self.references(manifest)]
            elsewhere = {u.name: u.location for u in references if u.root not in own_roots}
            generated = relocate(directory, manifest, tree, references, Place(self.root, elsewhere))
            make_read_only(directory, tree | generated)
            directories[manifest.path] = directory
            if manifest.path in needed:
                path = waiting[manifest.path] = StorePath(scratch, manifest.path)
                path.manifest, directories[manifest.path] = manifest, path.location
                os.makedirs(os.path.dirname(path.location), exist_ok=True)
                os.rename(directory, path.location)
                for used in references:
                    if not os.path.lexists(link := f"{scratch}/{used.path}"):
                        os.makedirs(os.path.dirname(link), exist_ok=True)
                        os.symlink(used.location, link)
        return directories

    def acquire_directory(self, kind: str, key: str) -> str | None:
        """Do what `acquire` does, for the directory `.store/<kind>/<key>`."""
        self.hold(f".store/{kind}/{key}")
        if not os.path.isdir(directory := f"{self.state}/{kind}/{key}"):
            return None
        self._note_use(key)
        return directory

    def cached_directory(self, kind: str, key: str, make: Callable[[str], None]) -> str:
        """Return the directory `.store/<kind>/<key>`.

        If it is absent, `make(location)` creates it.
        """
        directory = f"{self.state}/{kind}/{key}"
        if not self.acquire_directory(kind, key):
            with self.making(key), self.scratch() as scratch:
                if not os.path.isdir(directory):
                    with self.keeping_pool():
                        make(f"{scratch}/new")
                    disk.commit(f"{scratch}/new", directory)
                    os.chmod(directory, 0o555)
            self._note_use(key)
        return directory


def _has_lost_link(texts: Iterable[str]) -> bool:
    return any(text.startswith("/") and not os.path.isdir(text) for text in texts)


def _put_in_place(directory: str, location: str) -> None:
    (disk.swap_directories if os.path.isdir(location) else os.rename)(directory, location)
    _close_top(location)


def close_if_open(location: str) -> None:
    with contextlib.suppress(OSError):
        if os.stat(location).st_mode & 0o200:
            _close_top(location)


def _close_top(location: str) -> None:
    os.utime(location, (disk.EPOCH, disk.EPOCH))
    os.chmod(location, 0o555)
