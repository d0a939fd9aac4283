"""Plan and write the directories of files that the store generates, and record what they hold.

Views, the sandbox's prefix, exports and a store path's own `.store` files are all made here.
`verify` and gc compare them with the record, so a template may change at any time. An audit plans
them again, since whoever can change a tree can change its record too.
"""

import os
import posixpath
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import msgspec
from blake3 import blake3

from derivations.file_hashing import file_digest
from derivations.file_tree import DIRECTORY_ENTRY, NAME_ENCODING, Entry, Kind, Tree
from derivations.recipes.recipe import Name
from store.base.detect_directory_kind import VIEW_RECORD
from store.base.disk import EPOCH, copy_file, link_or_copy, read_bytes, write_new
from store.base.files_with_format_version import Header, decode_record
from store.base.untrusted_directories import below

FORMAT = 1
# A store path's record. That of every other tree is VIEW_RECORD.
PATH_RECORD = ".store/generated.msgpack"
_PLANNING_PACKAGES = ("base", "objects", "views", "export", "publish", "stage")
_File = TypeVar("_File")
_Record = TypeVar("_Record", bound=Header)


class Node(NamedTuple):
    """A file, link or directory to write. A file's `content` is bytes, or a file to copy."""

    entry: Entry
    content: bytes | str = b""


# Keys are relative paths. The directories above a node need no key of their own.
TreePlan = dict[str, Node]
DIRECTORY = Node(DIRECTORY_ENTRY)


class TreeRecord(NamedTuple):
    """The stored listing of a directory that the store generated. `tree` has all but this file.

    The other fields are for views (merged prefixes). `roots` are the store paths that were asked
    for. `locations` maps each store path to where it lies: absolute, or relative to the view.
    """

    tree: Tree
    roots: tuple[str, ...]
    backends: tuple[str, ...]
    locations: dict[str, str]
    # What `writer` gave in the release that wrote it. Empty for the first two releases.
    writer: str
    # The name of the project whose packages the goals are, if it has one.
    project: str


class _Stored(Header):
    roots: Sequence[str]
    backends: Sequence[str]
    locations: dict[str, bytes]
    entries: list[tuple[bytes, Kind, bytes, int]]
    writer: str = ""
    project: Name | None = None


class _Locations(Header):
    locations: dict[str, bytes]


@cache
def writer() -> str:
    """Return a digest of our code that generates files, to tell when they may have changed."""
    from derivations.gpu_backends import GPU_BACKENDS, backend_file

    store, digest = os.path.dirname(os.path.dirname(os.path.abspath(__file__))), blake3()
    for package in _PLANNING_PACKAGES:
        found = below(f"{store}/{package}", enter=lambda path: not path.endswith("/__pycache__"))
        for file in sorted(entry.path for entry in found if _is_source(entry)):
            digest.update(read_bytes(file))
    for backend in GPU_BACKENDS:
        digest.update(read_bytes(backend_file(backend)))
    return digest.hexdigest(length=8)


def _is_source(entry: "os.DirEntry[str]") -> bool:
    is_template = entry.path.endswith(f"/templates/{entry.name}")
    return (is_template or entry.name.endswith(".py")) and entry.name[0] != "." and entry.is_file()


def link_node(text: str) -> Node:
    return Node(Entry("link", text))


def file_node(data: bytes, kind: Kind = "file") -> Node:
    return Node(Entry(kind, blake3(data).hexdigest(), len(data)), data)


def twin_node(original: Entry, route: str, file: str) -> Node:
    """Return a *twin*: a second name or a copy of a store path's `file`, which has sites.

    Its bytes depend on where the tree lies. So in place of a digest, its entry has the `route` to
    the original, as a link's would.
    """
    return Node(Entry(original.kind, route, original.size), file)


def is_twin(entry: Entry) -> bool:
    return entry.is_file and "/" in entry.value


def expected_digest(file: str, entry: Entry) -> str:
    """Return the digest that `file` must have. A twin whose original has gone cannot be wrong."""
    if not is_twin(entry):
        return entry.value
    original = os.path.join(os.path.dirname(file), entry.value)
    return file_digest(original if os.path.isfile(original) else file)


def nested(directory: str, plan: Mapping[str, _File]) -> dict[str, _File | Node]:
    """Return the planned files `plan`, with `directory/` put before each name."""
    return {directory: DIRECTORY} | {f"{directory}/{name}": node for name, node in plan.items()}


def listing(plan: Mapping[str, Node]) -> Tree:
    """Return the entries of `plan` and the directories above them, sorted."""
    tree = {name: node.entry for name, node in plan.items()}
    for name in plan:
        while (name := name.rpartition("/")[0]) and name not in tree:
            tree[name] = DIRECTORY_ENTRY
    return dict(sorted(tree.items()))


def recorded(
    plan: TreePlan,
    file: str = VIEW_RECORD,
    goals: Sequence[str] = (),
    backends: Sequence[str] = (),
    locations: Mapping[str, str] = {},
    project: str = "",
) -> TreePlan:
    """Return the planned files `plan`, plus one named `file` that lists them for later checks.

    The other arguments describe a merged prefix, and are stored there too: see `TreeRecord`.
    """
    tree = listing(plan | {posixpath.dirname(file): DIRECTORY})
    rows = [
        (name.encode(*NAME_ENCODING), entry.kind, entry.value.encode(*NAME_ENCODING), entry.size)
        for name, entry in tree.items()
    ]
    places = {path: os.fsencode(place) for path, place in locations.items()}
    stored = _Stored(FORMAT, goals, backends, places, rows, writer(), project or None)
    return plan | {file: file_node(msgspec.msgpack.encode(stored))}


def read_tree_record(directory: str, file: str = VIEW_RECORD) -> TreeRecord:
    """Read `file`, the stored listing of what the store generated in `directory`.

    Raises FileNotFoundError if there is none, and StoreError if it is damaged or of a newer format.
    """
    stored = _read_stored(directory, file, _Stored)
    return TreeRecord(
        {
            name.decode(*NAME_ENCODING): Entry(kind, value.decode(*NAME_ENCODING), size)
            for name, kind, value, size in stored.entries
        },
        tuple(stored.roots),
        tuple(stored.backends),
        {path: os.fsdecode(place) for path, place in stored.locations.items()},
        stored.writer,
        stored.project or "",
    )


def paths_in_view(directory: str) -> list[str]:
    """Return the keys of `read_tree_record(directory).locations`, without decoding the listing."""
    return list(_read_stored(directory, VIEW_RECORD, _Locations).locations)


def _read_stored(directory: str, file: str, kind: type[_Record]) -> _Record:
    file, hint = f"{directory}/{file}", f"remove {directory}, and export or publish it again"
    return decode_record(read_bytes(file), kind, file, "view", FORMAT, hint, msgspec.msgpack.decode)


def write_tree(directory: str, plan: TreePlan, link: bool = False) -> Tree:
    """Write the planned files `plan` into `directory`, and return their listing.

    With `link`, existing files are hard-linked and not copied.
    """

    def write(name: str, target: str) -> None:
        entry, content = plan[name]
        mode = 0o555 if entry.kind == "exec" else 0o444
        if isinstance(content, bytes):
            write_new(target, content, mode)
        elif link:
            link_or_copy(content, target)
        else:
            copy_file(content, target, mode)

    tree = listing(plan)
    lay_out(tree, str, directory, write)
    return tree


def lay_out(
    tree: Tree,
    source_of: Callable[[str], str],
    directory: str,
    put: Callable[[str, str], None] = link_or_copy,
) -> None:
    """Create the entries of `tree` in `directory`. `put(source_of(name), target)` makes a file."""
    os.makedirs(directory, exist_ok=True)
    for name, entry in tree.items():
        if entry.kind == "link":
            os.symlink(entry.value, f"{directory}/{name}")
        elif entry.is_file:
            put(source_of(name), f"{directory}/{name}")
        else:
            try:
                os.mkdir(f"{directory}/{name}")
            except FileExistsError:
                if os.path.islink(f"{directory}/{name}"):
                    raise


def lay_out_without_files(tree: Tree, directory: str) -> None:
    """Add the directories and links of `tree` to `directory`."""
    lay_out(tree, str, directory, put=lambda source, target: None)


def make_read_only(directory: str, tree: Tree) -> None:
    """Make the directories of `tree` read-only, and give them and its links our fixed time.

    `directory` itself stays writable, as only the superuser can move a read-only directory.
    """
    set_times(directory, tree)
    for name, entry in tree.items():
        if entry.kind == "dir":
            os.chmod(f"{directory}/{name}", 0o555)


def set_times(directory: str, tree: Tree) -> None:
    """Give the directories and links of `tree` our fixed time, which its files have already."""
    for name, entry in tree.items():
        if not entry.is_file:
            os.utime(f"{directory}/{name}", (EPOCH, EPOCH), follow_symlinks=False)
