"""Compare directories on disk with the listings of what they should hold. Writes nothing."""

import os
import re
import stat
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import msgspec
from blake3 import blake3

from derivations.file_hashing import LARGE_FILE, file_digest, map_files
from derivations.file_tree import Entry, Tree
from store.base.disk import opened
from store.objects.embedded_prefixes import mapped_back
from store.objects.generated_trees import expected_digest
from store.objects.hard_link_pool import mode_of

Problem = Literal[
    "changed", "missing", "extra", "kind", "mode", "link", "unreadable", "records", "dependency"
]
Inode = tuple[int, int]
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Files that may wait to be hashed, which bounds memory.
_MAX_PENDING = 1 << 14
_KINDS = {"dir": "directory", "link": "link", "file": "file", "exec": "file"}


class Damage(msgspec.Struct, frozen=True, order=True):
    """One fault found on disk. `file` is relative to `path`, the directory that was checked."""

    path: str
    file: str
    problem: Problem
    detail: str = ""


class _File(NamedTuple):
    directory: str
    name: str
    entry: Entry
    values: Mapping[str, str]


class Scan:
    """Compares files on disk with their listings. `damage` is complete only after `wait`.

    Unless the files are the store's `own`, modes and links may differ as tar or CVMFS alter them.
    """

    def __init__(self, own: bool) -> None:
        self.own = own
        self.damage: list[Damage] = []
        self.files = 0
        self.size = 0
        # The digests of the files that have several hard links, so that each is read once.
        self.digests: dict[Inode, str] = {}
        # Whether to skip those files altogether, so that their damage is reported once.
        self.skips_hashed = False
        self._pending: list[_File] = []

    def wait(self) -> None:
        map_files(self._check, self._pending, lambda file: file.entry.size)
        self._pending = []
        self.damage.sort()

    def note(self, directory: str, name: str, problem: Problem, detail: str = "") -> None:
        self.damage.append(Damage(directory, name, problem, detail))

    def compare_tree(
        self,
        directory: str,
        tree: Tree,
        values: Mapping[str, str] = {},
        allowed: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """Note each way in which `directory` differs from `tree`, but for extra `allowed` names.

        `values` has the prefix, by package, that was written into its relocated files.
        """
        unseen, pending = dict(tree), [""]
        device = os.stat(directory).st_dev if self.skips_hashed else -1
        while pending:
            base = pending.pop()
            try:
                listed = list(os.scandir(f"{directory}/{base}"))
            except OSError as error:
                self.note(directory, base.rstrip("/"), "unreadable", error.strerror or "")
                unseen = {name: e for name, e in unseen.items() if not name.startswith(base)}
                continue
            for found in listed:
                name = base + found.name
                if (entry := unseen.pop(name, None)) is None:
                    if not allowed(name):
                        self.note(directory, name, "extra")
                elif (kind := _kind(found)) != _KINDS[entry.kind]:
                    self.note(directory, name, "kind", f"a {kind}, not a {_KINDS[entry.kind]}")
                elif kind == "file":
                    if (device, found.inode()) not in self.digests:
                        self.compare_file(directory, name, entry, values)
                elif kind == "directory":
                    pending.append(f"{name}/")
                elif not self._is_link(text := os.readlink(found.path), entry.value):
                    self.note(directory, name, "link", f"leads to {text}, not {entry.value}")
        for name in unseen:
            self.note(directory, name, "missing")

    def compare_file(
        self, directory: str, name: str, entry: Entry, values: Mapping[str, str] = {}
    ) -> None:
        self.files += 1
        self.size += entry.size
        self._pending.append(_File(directory, name, entry, values))
        if len(self._pending) >= _MAX_PENDING:
            self.wait()

    def _is_link(self, found: str, recorded: str) -> bool:
        """Return whether a link's target is the recorded one. CVMFS may have expanded `$(NAME)`."""
        if found == recorded or self.own:
            return found == recorded
        fixed = re.split(r"\$\([^)]*\)", recorded)
        return bool(re.fullmatch(".*".join(map(re.escape, fixed)), found))

    def _check(self, file: _File) -> None:
        directory, name, entry, values = file
        try:
            mode, digest = self._read(path := f"{directory}/{name}", entry, values)
            is_whole = digest == entry.value or digest == expected_digest(path, entry)
        except OSError as error:
            return self.note(directory, name, "unreadable", error.strerror or "")
        if not is_whole:
            self.note(directory, name, "changed")
        elif (mode ^ mode_of(entry)) & (0o7777 if self.own else 0o7100):
            self.note(directory, name, "mode", f"{mode:04o}, not {mode_of(entry):04o}")

    def _read(self, path: str, entry: Entry, values: Mapping[str, str]) -> tuple[int, str]:
        with opened(path, _OPEN) as descriptor:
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


def _kind(found: "os.DirEntry[str]") -> str:
    if found.is_file(follow_symlinks=False):
        return "file"
    if found.is_dir(follow_symlinks=False):
        return "directory"
    return "link" if found.is_symlink() else "special file"
