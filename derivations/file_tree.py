"""Trees of files, links and directories, and their content digest."""

import sys
from typing import Literal

import msgspec
from blake3 import blake3

Kind = Literal["dir", "exec", "file", "link"]
# What os.fsencode and os.fsdecode use. Calling those costs as much as all else in a listing.
NAME_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


class Site(msgspec.Struct, frozen=True, array_like=True):
    """A byte range in a file that holds the build-time prefix of `package`, and is relocated."""

    offset: int
    length: int
    package: str


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A file, link or directory in a tree. `value` is a file's BLAKE3 in hex, or a link's target.

    `sites` are the places in a file that hold an absolute prefix. If `binary` is set, rewriting
    them must keep the file's length.
    """

    kind: Kind
    value: str = ""
    size: int = 0
    sites: tuple[Site, ...] = ()
    binary: bool = False

    @property
    def is_file(self) -> bool:
        return self.kind == "file" or self.kind == "exec"


# Keys are relative paths, and a directory comes before what it holds.
Tree = dict[str, Entry]
DIRECTORY_ENTRY = Entry("dir")


def content_digest(tree: Tree) -> str:
    """Return the Merkle digest of the tree's names, kinds, file contents and link targets."""
    children: dict[str, list[bytes]] = {}
    for path, entry in reversed(tree.items()):
        parent, _, name = path.rpartition("/")
        value = _directory_digest(children.pop(path, [])) if entry.kind == "dir" else entry.value
        row = f"{name}\0{entry.kind}\0{value}\0".encode(*NAME_ENCODING)
        children.setdefault(parent, []).append(row)
    return _directory_digest(children.get("", []))


def _directory_digest(rows: list[bytes]) -> str:
    return blake3(b"".join(sorted(rows))).hexdigest()


def is_inside(path: str) -> bool:
    """Return whether `path` is relative and has no empty, `.` or `..` part."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))
