"""The trees of hard links that sandboxes mount, such as /usr. One build's is changed for the next.

The builds of a stack see nearly the same files, so writing only the difference saves most of the
work. A tree that changes lies in this process's own directory, and has one user at a time, who
mounts it read-only. When it is no longer needed, it joins the store's cached views.
"""

import contextlib
import os
import threading
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import TypeVar

import msgspec

from derivations.file_tree import DIRECTORY_ENTRY, Tree
from store.base import disk
from store.base.detect_directory_kind import VIEW_RECORD
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.generated_trees import DIRECTORY, Node, recorded, set_times, write_tree
from store.objects.local_store import Store
from store.views.merge_and_collision_rules import Member
from store.views.view_cache import view_key

T = TypeVar("T")
# Each entry is generated, or is a package's.
SandboxPlan = dict[str, Node | Member[StagedPackage]]
# As in an area, so that a build sees the same wherever its inputs lie. The mounts are read-only.
DIRECTORY_MODE = 0o755


class _Tree(msgspec.Struct):
    directory: str
    listing: Tree = {}
    # The name that it would have among the store's views, or '' if it is not worth keeping.
    key: str = ""
    # The plan that it was written from.
    files: SandboxPlan = {}


class SandboxTrees:
    """Provides the trees for the sandboxes of one command. Threads may share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mutex = threading.Lock()
        # The trees that no sandbox uses now, by the name of the function that planned them.
        self._idle: dict[str, list[_Tree]] = {}
        self._asked: set[str] = set()

    def cached(self, plan: Callable[[T], SandboxPlan], value: T) -> str:
        """Return the store's view with the files `plan(value)`, and write it if it is missing."""

        def write(directory: str) -> None:
            files = plan(value)
            _write(directory, files, files)
            _record(_Tree(directory, _listing(files)))

        return self._store.cached_directory("views", view_key(plan, value), write)

    @contextlib.contextmanager
    def view(self, plan: Callable[[T], SandboxPlan], value: T) -> Iterator[str]:
        """Yield a directory with the files `plan(value)`. `plan` must read nothing else."""
        key = view_key(plan, value)
        with self._mutex:
            idle = self._idle.setdefault(plan.__name__, [])
            if tree := next((tree for tree in idle if tree.key == key), None):
                idle.remove(tree)
            # What several builds want is cached at once, so that no tree changes back and forth.
            is_common = key in self._asked
            self._asked.add(key)
        if not tree and (is_common or os.path.isdir(f"{self._store.state}/views/{key}")):
            yield self.cached(plan, value)
        else:
            with self._lent(
                plan.__name__, tree or self._made(plan.__name__, plan(value), key)
            ) as d:
                yield d

    def temporary(self, kind: str, files: SandboxPlan) -> contextlib.AbstractContextManager[str]:
        """Like `view`, for `files` that are never cached. Trees of one `kind` are alike."""
        return self._lent(kind, self._made(kind, files, ""))

    def close(self) -> None:
        """Give the trees to the store's cache of views, or remove them."""
        for idle in self._idle.values():
            while idle:
                self._retire(idle.pop())

    @contextlib.contextmanager
    def _lent(self, kind: str, tree: _Tree) -> Iterator[str]:
        try:
            yield tree.directory
        finally:
            with self._mutex:
                self._idle[kind].append(tree)

    def _made(self, kind: str, files: SandboxPlan, key: str) -> _Tree:
        """Return a tree with `files`: the last of this `kind` if that is alike, or a new one."""
        with self._mutex:
            idle = self._idle.setdefault(kind, [])
            tree = idle.pop() if idle else None
        old = tree.listing if tree else {}
        listing, names, stale = _difference(tree or _Tree(""), files)
        if tree and key and 3 * len(stale) > len(old):
            self._retire(tree)
            tree, old, stale, names = None, {}, set(), set(listing)
        directory = tree.directory if tree else self._store.workspace.scratch()
        try:
            for name in sorted(stale, reverse=True):
                (os.rmdir if old[name].kind == "dir" else os.unlink)(f"{directory}/{name}")
            # A directory that has lost an entry needs its fixed time again.
            names |= {name.rpartition("/")[0] for name in stale} & listing.keys()
            with self._store.keeping_pool():
                written = _write(directory, files, names)
            if old and self._order_shows_history:
                directory = self._put_in_order(directory, written)
        except BaseException:
            disk.remove_tree(directory)
            raise
        return _Tree(directory, listing, key, files)

    @cached_property
    def _order_shows_history(self) -> bool:
        """Whether the store's file system lists entries by when they were made. ext4 does not."""
        orders = []
        for names in ("abcdef", "fedcba"):
            with self._store.scratch() as directory:
                for name in names:
                    os.symlink(name, f"{directory}/{name}")
                orders.append(os.listdir(directory))
        return orders[0] != orders[1]

    def _put_in_order(self, old: str, written: Tree) -> str:
        """Move the tree `old` to a new place, with each directory of `written` made anew.

        A build that lists such a directory then gets the same order as in a tree that is new.
        """
        new = self._store.workspace.scratch()
        changed = {name: entry for name, entry in written.items() if entry.kind == "dir"}
        for directory in ("", *changed):
            for base in sorted(os.listdir(f"{old}/{directory}")):
                if (name := f"{directory}/{base}".lstrip("/")) in changed:
                    os.mkdir(f"{new}/{name}")
                else:
                    os.rename(f"{old}/{name}", f"{new}/{name}")
        _finish(new, changed)
        disk.remove_tree(old)
        return new

    def _retire(self, tree: _Tree) -> None:
        def move(directory: str) -> None:
            _record(tree)
            os.rename(tree.directory, directory)

        # A full disk must not fail builds that have succeeded.
        with contextlib.suppress(OSError):
            if tree.key:
                self._store.cached_directory("views", tree.key, move)
        disk.remove_tree(tree.directory)


def _difference(tree: _Tree, files: SandboxPlan) -> tuple[Tree, set[str], set[str]]:
    """Return the listing of `files`, and the names to write and to remove in `tree` to get it."""
    old, planned = tree.listing, tree.files
    if planned.keys() <= files.keys():
        # No directory can have gone, and plans share the objects for a package's entries.
        seen = _listing({n: file for n, file in files.items() if planned.get(n) is not file})
        listing, gone = old | seen, set[str]()
    else:
        listing = seen = _listing(files)
        gone = old.keys() - listing.keys()
    names = {name for name, entry in seen.items() if old.get(name) != entry}
    return listing, names, gone | (old.keys() & names)


def _listing(files: SandboxPlan) -> Tree:
    """Return the entries of `files` and the directories above them, in no order."""
    tree = {name: file.entry for name, file in files.items()}
    for name in {name.rpartition("/")[0] for name in files}:
        while name and name not in tree:
            tree[name] = DIRECTORY_ENTRY
            name = name.rpartition("/")[0]
    return tree


def _write(directory: str, files: SandboxPlan, names: Collection[str]) -> Tree:
    """Write the entries `names` of `files`, and return their listing with their directories."""

    def node(file: Node | Member[StagedPackage]) -> Node:
        if isinstance(file, Node):
            return file
        entry, owner, source = file
        return Node(entry, owner.files.original(source) if entry.is_file else b"")

    written = write_tree(directory, {n: node(files.get(n, DIRECTORY)) for n in names}, link=True)
    _finish(directory, written)
    return written


def _record(tree: _Tree) -> None:
    """Add the listing by which `verify` and gc check a cached view."""
    record = recorded({name: Node(entry) for name, entry in tree.listing.items()})
    _write(tree.directory, {VIEW_RECORD: record[VIEW_RECORD]}, [VIEW_RECORD])


def _finish(directory: str, tree: Tree) -> None:
    set_times(directory, tree)
    for name in (name for name, entry in tree.items() if entry.kind == "dir"):
        os.chmod(f"{directory}/{name}", DIRECTORY_MODE)
