"""Generated files, links and folders, planned in memory and then written."""

import os
from typing import NamedTuple

from derivations.tree import Kind
from store.base.disk import write_new


class Item(NamedTuple):
    """`data` is a file's content or a link's text."""

    kind: Kind
    data: bytes = b""


# Keys are relative paths. The folders above an item need no entry of their own.
Layout = dict[str, Item]


def link(text: str) -> Item:
    return Item("link", os.fsencode(text))


def write_layout(folder: str, layout: Layout) -> None:
    """Add `layout` to `folder`, which is created if it is not there."""
    made = set()
    for name, (kind, data) in layout.items():
        path = f"{folder}/{name}"
        if (parent := path if kind == "dir" else os.path.dirname(path)) not in made:
            os.makedirs(parent, exist_ok=True)
            made.add(parent)
        if kind == "link":
            os.symlink(data, path)
        elif kind != "dir":
            write_new(path, data, 0o555 if kind == "exec" else 0o444)
