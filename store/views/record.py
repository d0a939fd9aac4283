"""What a view says of itself: its store paths, and a listing of all that it generated."""

import os
import posixpath

import msgspec
from blake3 import blake3

from derivations.tree import FOLDER, Entry, Kind, Tree
from store.base.disk import read_bytes
from store.base.kinds import VIEW_RECORD
from store.base.records import Header, decode_record
from store.views.layout import Item, Layout

FORMAT = 1
VIEW_FILE = VIEW_RECORD


class ViewRecord(msgspec.Struct, frozen=True):
    """`locations` maps each store path to its place: absolute, or relative to the view.

    `tree` lists the view but for VIEW_FILE itself.
    """

    roots: tuple[str, ...]
    backends: tuple[str, ...]
    locations: dict[str, str]
    tree: Tree


class _Stored(Header):
    roots: tuple[str, ...]
    backends: tuple[str, ...]
    locations: dict[str, bytes]
    entries: list[tuple[bytes, Kind, bytes, int]]


def tree_of(layout: Layout) -> Tree:
    tree: Tree = {}
    for name, (kind, data) in layout.items():
        if kind == "dir":
            tree[name] = FOLDER
        elif kind == "link":
            tree[name] = Entry(kind, os.fsdecode(data))
        else:
            tree[name] = Entry(kind, blake3(data).hexdigest(), len(data))
        while (name := posixpath.dirname(name)) and name not in tree:
            tree[name] = FOLDER
    return dict(sorted(tree.items()))


def record_item(record: ViewRecord) -> Item:
    locations = {path: os.fsencode(place) for path, place in record.locations.items()}
    rows = [(os.fsencode(n), e.kind, os.fsencode(e.value), e.size) for n, e in record.tree.items()]
    stored = _Stored(FORMAT, record.roots, record.backends, locations, rows)
    return Item("file", msgspec.msgpack.encode(stored))


def read_view(folder: str) -> ViewRecord:
    """The record of the export or published view at `folder`."""
    file = f"{folder}/{VIEW_FILE}"
    hint = f"remove {folder}, and export or publish it again"
    data, decode = read_bytes(file), msgspec.msgpack.decode
    stored = decode_record(data, _Stored, file, "view", FORMAT, hint, decode)
    return ViewRecord(
        stored.roots,
        stored.backends,
        {path: os.fsdecode(place) for path, place in stored.locations.items()},
        {os.fsdecode(n): Entry(k, os.fsdecode(v), size) for n, k, v, size in stored.entries},
    )
