"""Compare folders on disk with the trees that they should hold. Writes nothing."""

import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple, Self

import msgspec
from blake3 import blake3

from derivations.files import BATCH, LARGE_FILE, Pace, file_digest
from derivations.tree import Entry, Tree
from store.objects.pool import mode_of
from store.objects.sites import mapped_back

Problem = Literal[
    "changed", "missing", "extra", "kind", "mode", "link", "unreadable", "records", "dependency"
]
Inode = tuple[int, int]
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_KINDS = {"dir": "folder", "link": "link", "file": "file", "exec": "file"}


class Damage(msgspec.Struct, frozen=True, order=True):
    """`path` is absolute: a store path, or another folder that was checked. `file` lies in it."""

    path: str
    file: str
    problem: Problem
    detail: str = ""


class _File(NamedTuple):
    folder: str
    name: str
    entry: Entry
    values: Mapping[str, str]


class Scan:
    """Use it in a `with` block; `damage` is whole once that is left.

    Like `map_files`, but for files that come one by one: the large ones go to threads, and the
    small ones only once they prove slow.
    """

    def __init__(self, jobs: int, own: bool) -> None:
        """What is not the store's `own` has passed through tar, a umask or CVMFS."""
        self.own = own
        self.damage: list[Damage] = []
        self.files = 0
        self.size = 0
        # Of the files that have several names.
        self.digests: dict[Inode, str] = {}
        self._hashers = ThreadPoolExecutor(jobs)
        self._readers = ThreadPoolExecutor(16)
        self._pending: list[Future[None]] = []
        self._batch: list[_File] = []
        self._pace = Pace()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.wait()
        finally:
            self._hashers.shutdown(cancel_futures=True)
            self._readers.shutdown(cancel_futures=True)

    def wait(self) -> None:
        self._flush()
        while self._pending:
            self._pending.pop().result()
        self.damage.sort()

    def note(self, folder: str, name: str, problem: Problem, detail: str = "") -> None:
        self.damage.append(Damage(folder, name, problem, detail))

    def folder(
        self,
        folder: str,
        tree: Tree,
        values: Mapping[str, str] = {},
        allowed: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`values` are what its sites hold. A name that is `allowed` does not count as extra."""
        unseen, pending = dict(tree), [""]
        while pending:
            base = pending.pop()
            try:
                listed = list(os.scandir(f"{folder}/{base}"))
            except OSError as error:
                self.note(folder, base.rstrip("/"), "unreadable", error.strerror or "")
                unseen = {name: e for name, e in unseen.items() if not name.startswith(base)}
                continue
            for found in listed:
                name = base + found.name
                if (entry := unseen.pop(name, None)) is None:
                    if not allowed(name):
                        self.note(folder, name, "extra")
                elif (kind := _kind(found)) != _KINDS[entry.kind]:
                    self.note(folder, name, "kind", f"a {kind}, not a {_KINDS[entry.kind]}")
                elif kind == "file":
                    self.file(folder, name, entry, values)
                elif kind == "folder":
                    pending.append(f"{name}/")
                elif not self._is_link(text := os.readlink(found.path), entry.value):
                    self.note(folder, name, "link", f"leads to {text}, not {entry.value}")
        for name in unseen:
            self.note(folder, name, "missing")

    def file(self, folder: str, name: str, entry: Entry, values: Mapping[str, str] = {}) -> None:
        self.files += 1
        self.size += entry.size
        file = _File(folder, name, entry, values)
        if entry.size >= LARGE_FILE:
            self._pending.append(self._hashers.submit(self._check, [file]))
            return
        self._batch.append(file)
        if len(self._batch) == BATCH:
            self._flush()

    def _is_link(self, found: str, recorded: str) -> bool:
        """A CVMFS client shows a variable's value in the place of `$(NAME)`."""
        if found == recorded or self.own:
            return found == recorded
        fixed = re.split(r"\$\([^)]*\)", recorded)
        return bool(re.fullmatch(".*".join(map(re.escape, fixed)), found))

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        if self._pace.is_slow:
            self._pending.append(self._readers.submit(self._check, batch))
        else:
            self._pace.run(self._check, batch)

    def _check(self, files: Sequence[_File]) -> None:
        for folder, name, entry, values in files:
            try:
                mode, digest = self._read(f"{folder}/{name}", entry, values)
            except OSError as error:
                self.note(folder, name, "unreadable", error.strerror or "")
                continue
            wanted = mode_of(entry)
            if digest != entry.value:
                self.note(folder, name, "changed")
            elif (mode ^ wanted) & (0o7777 if self.own else 0o7100):
                self.note(folder, name, "mode", f"{mode:04o}, not {wanted:04o}")

    def _read(self, path: str, entry: Entry, values: Mapping[str, str]) -> tuple[int, str]:
        descriptor = os.open(path, _OPEN)
        try:
            status = os.fstat(descriptor)
            mode, inode = stat.S_IMODE(status.st_mode), (status.st_dev, status.st_ino)
            if entry.sites:
                hasher = blake3()
                for chunk in mapped_back(path, entry, values):
                    hasher.update(chunk)
                return mode, hasher.hexdigest()
            if digest := self.digests.get(inode):
                return mode, digest
            size = status.st_size
            if size < LARGE_FILE and len(data := os.read(descriptor, size + 1)) == size:
                digest = blake3(data).hexdigest()
            else:
                digest = file_digest(path)
            if status.st_nlink > 1:
                self.digests[inode] = digest
            return mode, digest
        finally:
            os.close(descriptor)


def _kind(found: "os.DirEntry[str]") -> str:
    if found.is_file(follow_symlinks=False):
        return "file"
    if found.is_dir(follow_symlinks=False):
        return "folder"
    return "link" if found.is_symlink() else "special file"
