"""List, move and create files inside untrusted directories, without following symbolic links."""

import os
from collections.abc import Callable, Iterator

from store.base.disk import remove_tree
from store.errors import StoreError

# Lists a directory. One that remembers its answers lets several walks share their system calls.
Lister = Callable[[str], list["os.DirEntry[str]"]]


def move_into(
    source: str, target: str, on_clash: Callable[[str, str], None] = lambda new, old: None
) -> None:
    """Move what the directory `source` holds into the directory `target`, following no link.

    Where both have a name, and not as directories, `on_clash(new, old)` runs and the new one wins.
    """
    for name in sorted(os.listdir(source)):
        new, old = f"{source}/{name}", f"{target}/{name}"
        if is_real_directory(new) and is_real_directory(old):
            move_into(new, old, on_clash)
            continue
        if os.path.lexists(old):
            on_clash(new, old)
            remove_tree(old)
        os.rename(new, old)


def is_real_directory(path: str) -> bool:
    return not os.path.islink(path) and os.path.isdir(path)


def make_directories(top: str, path: str) -> str:
    """Create the relative `path` below `top`. Raises StoreError if a part is a link or a file."""
    for part in filter(None, path.split("/")):
        top = f"{top}/{part}"
        if not os.path.lexists(top):
            os.mkdir(top)
        elif not is_real_directory(top):
            raise StoreError(
                "not-a-folder", f"cannot create {path}: {part} is a link or a file", "name another"
            )
    return top


def list_directory(directory: str) -> list["os.DirEntry[str]"]:
    return list(os.scandir(directory))


def entries(directory: str, lister: Lister = list_directory) -> list["os.DirEntry[str]"]:
    """Return the entries of `directory`, or [] if it is missing or cannot be read."""
    try:
        return lister(directory)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def below(
    top: str, enter: Callable[[str], bool] = lambda path: True, lister: Lister = list_directory
) -> Iterator["os.DirEntry[str]"]:
    """Yield each entry below `top`, going into only the directories that `enter` accepts."""
    pending = [top]
    while pending:
        for entry in entries(pending.pop(), lister):
            if entry.is_dir(follow_symlinks=False) and enter(entry.path):
                pending.append(entry.path)
            yield entry
