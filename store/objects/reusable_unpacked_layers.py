"""Layers: sets of files that were costly to make, such as an unpacked archive, kept for reuse.

A layer is a listing in `.store/layers`, named by a digest of all that its files were made from. The
files themselves lie in the pool, where store paths share them. A layer counts only if its listing
matches its checksum and every file its digest. So nothing needs to be synced or locked to write
one, and a layer that is damaged, half written or partly collected is simply made again.
"""

import contextlib
import glob
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from blake3 import blake3

from derivations.file_hashing import file_digest, map_files
from derivations.file_tree import Entry, Tree
from store.base import disk
from store.objects.file_digest_cache import Member, Scan, ScannedFiles
from store.objects.hard_link_pool import is_untouched
from store.objects.local_store import Store

_CHECKSUM_SIZE = 32
_BLOCK = 4096


class Layer(msgspec.Struct, frozen=True):
    # By relative path. A directory comes before what it holds.
    members: dict[str, Member]
    # Plain data that the layer's maker needs beside the files.
    notes: Any = None

    def files(self) -> Iterator[tuple[str, Entry]]:
        return ((name, member.entry()) for name, member in self.members.items() if member.scan)


def layers_directory(store: Store) -> str:
    return f"{store.state}/layers"


def listing_files(store: Store) -> list[str]:
    return glob.glob(f"{glob.escape(layers_directory(store))}/{'[0-9a-f]' * 32}")


def forget_layers(store: Store) -> None:
    for file in listing_files(store):
        disk.remove_tree(file)


def read_listing(file: str) -> Layer | None:
    """Return the layer that `file` lists, or None if it is absent or damaged."""
    with contextlib.suppress(OSError, ValueError):
        data = disk.read_bytes(file)
        if _checksum(file, data[_CHECKSUM_SIZE:]) == data[:_CHECKSUM_SIZE]:
            return msgspec.convert(json.loads(data[_CHECKSUM_SIZE:]), Layer)
    return None


def _write_listing(file: str, layer: Layer) -> None:
    # Unlike msgspec, json can hold a name that is not UTF-8.
    text = json.dumps(msgspec.to_builtins(layer), separators=(",", ":")).encode()
    os.makedirs(os.path.dirname(file), exist_ok=True)
    with open(file, "wb") as stream:
        stream.write(_checksum(file, text) + text)


def _checksum(file: str, text: bytes) -> bytes:
    return blake3(os.path.basename(file).encode() + text).digest()


def _is_whole(pooled: tuple[str, Entry]) -> bool:
    """Whether a file of the pool has its entry's digest, mode and time. If not, it is removed."""
    file, entry = pooled
    with contextlib.suppress(FileNotFoundError):
        if is_untouched(file, entry, [disk.EPOCH]) and file_digest(file) == entry.value:
            return True
        os.unlink(file)
    return False


class BuildLayers:
    """The layers that one build takes files from, and the new ones that it leaves to the store.

    The build's output, `out`, shares its files with those layers, and so with other store paths.
    Nothing may write to one of them before `unshare` has been called.
    """

    def __init__(self, store: Store, out: str) -> None:
        self.scanned = ScannedFiles()
        self.pool = store.pool
        self._directory = layers_directory(store)
        self._out = out
        self._is_sharing = False
        # About how much of the disk the files take that have been linked.
        self.size = 0
        # Each new layer's key and listing, and the directory that holds its files.
        self._new: list[tuple[str, Layer, str]] = []
        self._unwanted: set[str] = set()
        # The pool's file for each name in the output that was linked to one.
        self._from_pool: dict[str, str] = {}

    def find(self, key: str) -> Layer | None:
        """Return the layer `key` if it is whole. Hold `Store.keeping_pool` until it is linked."""
        layer = read_listing(file := f"{self._directory}/{key}")
        if not layer:
            return None
        files = {self.pool.file_of(entry): entry for _, entry in layer.files()}
        if not all(map_files(_is_whole, list(files.items()), lambda pair: pair[1].size)):
            return None
        # Its time tells gc when it was last used.
        with contextlib.suppress(OSError):
            os.utime(file)
        return layer

    def add(self, key: str, layer: Layer, directory: str = "") -> None:
        """Record a new `layer`, whose files lie in `directory`, before they are linked.

        With no `key` it is not saved, and `link` removes its directory. One with no `directory` is
        saved only if the finished output has all its files.
        """
        if key:
            self._new.append((key, layer, directory))
        else:
            self._unwanted.add(directory)

    def link(self, members: Mapping[str, tuple[Member, str]]) -> None:
        """Create `members` in the output. Each comes with its directory, or '' for the pool."""
        self._is_sharing, scans = True, {}
        for name, (member, directory) in members.items():
            target = f"{self._out}/{name}"
            if not member.scan:
                if member.kind == "link":
                    os.symlink(member.target, target)
                else:
                    os.mkdir(target)
                continue
            scans[name] = member.scan
            if directory:
                disk.link_or_copy(f"{directory}/{name}", target)
            else:
                self._from_pool[name] = source = self.pool.file_of(member.entry())
                disk.link_or_copy(source, target)
        while self._unwanted:
            disk.remove_tree(self._unwanted.pop())
        self._note(scans)

    def move_in(self, files: Mapping[str, tuple[Member, str]]) -> None:
        """Move finished `files` into the output. Each comes with its present path."""
        for name, (_, file) in files.items():
            os.rename(file, f"{self._out}/{name}")
        self._note({name: member.scan for name, (member, _) in files.items() if member.scan})

    def _note(self, scans: Mapping[str, Scan]) -> None:
        self.scanned.remember(self._out, scans)
        self.size += sum(scan.size + _BLOCK // 2 for scan in scans.values())

    def unshare(self) -> None:
        """Make each file of the output writable and its own, as a script expects to find it.

        Files that were just unpacked are not copied. Their layer is whole only if they stay as
        they are until they reach the pool.
        """
        if not self._is_sharing:
            return
        files = [found for found in disk.walk(self._out) if found.is_file(follow_symlinks=False)]
        scans = {
            found.path[len(self._out) + 1 :]: self.scanned.known(found.stat()) for found in files
        }
        for _, _, directory in self._new:
            disk.remove_tree(directory)
        for found in files:
            disk.make_editable(found.path)
        self._is_sharing, self._from_pool = False, {}
        self.scanned.remember(self._out, {name: scan for name, scan in scans.items() if scan})

    @contextlib.contextmanager
    def saving_meanwhile(self, tree: Tree) -> Iterator[None]:
        """Do most of what must follow for the finished output `tree` in a thread, during the block.

        The block may read the output, and replace its files that have sites. `save` must follow.
        """
        from concurrent.futures import ThreadPoolExecutor

        files, directories = self.save(tree), {directory for _, _, directory in self._new}
        self._is_sharing, self._new = True, []
        with ThreadPoolExecutor(1) as thread:
            saved = thread.submit(self._move_to_pool, files, directories)
            yield
            saved.result()

    def _move_to_pool(self, files: Mapping[str, Entry], directories: set[str]) -> None:
        # Else a power cut could leave a pooled file with holes.
        disk.sync_file_system(self._out)
        for file, entry in files.items():
            if (name := file.removeprefix(f"{self._out}/")) == file:
                self.pool.adopt(file, entry)
            elif not entry.sites and self.pool.offer(file, entry):
                self._from_pool[name] = self.pool.file_of(entry)
        for directory in filter(None, directories):
            disk.remove_tree(directory)

    def save(self, tree: Tree) -> dict[str, Entry]:
        """Write the listings of the new layers, once the output `tree` is finished.

        Returns the files that must go to the pool: those of the output that did not come from
        there, and those of the new layers that the output lacks.
        """
        files = {
            f"{self._out}/{name}": entry
            for name, entry in tree.items()
            if entry.is_file and self._from_pool.get(name) != self.pool.file_of(entry)
        }
        held = {(entry.kind, entry.value) for entry in tree.values()}
        for key, layer, directory in self._new:
            own = {f"{directory}/{n}": e for n, e in layer.files() if (e.kind, e.value) not in held}
            if not own or os.path.isdir(directory):
                files |= own
                _write_listing(f"{self._directory}/{key}", layer)
        return files
