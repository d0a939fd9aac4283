"""Find out what a store holds, for gc and repair, without ever mistaking an error for absence.

Only the answer "no such file" shows that something is absent. Any other error stops the command
before it deletes. Where a record is damaged, the tree's own links and file times are read instead.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from store.base.untrusted_directories import Lister, list_directory
from store.errors import StoreError
from store.objects.generated_trees import read_tree_record
from store.objects.manifest import GENERATED
from store.objects.removal.user_changes import foreign_by_time, foreign_in_path
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import is_store_path, is_word, name_of, store_path_in


class Shown(NamedTuple):
    """The packages of a merged prefix: those asked for (`goals`), and where all of them lie."""

    goals: tuple[str, ...] = ()
    locations: dict[str, str] = {}
    # Packages that no link leads to, where the record is lost.
    unknown: tuple[str, ...] = ()


def no_proof(cause: str, hint: str) -> StoreError:
    return StoreError("no-proof", f"nothing was removed or replaced, as {cause}", hint)


@contextlib.contextmanager
def proving() -> Iterator[None]:
    """Wrap code that decides what may be deleted, turning any failed read into a StoreError."""
    try:
        yield
    except OSError as error:
        name = os.fsdecode(error.filename or "a file")
        cause = f"{name} cannot be read: {error.strerror}"
        raise no_proof(cause, "make it readable, as with `chmod u+rX`, and retry") from None


def names_in(directory: str) -> list[str]:
    """Return the sorted names in `directory`, or none if it is absent. Other errors are raised."""
    try:
        return sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_present(file: str) -> bool:
    """Like `os.path.lexists`, but an error such as "permission denied" is raised."""
    try:
        os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def path_names(root: str) -> list[str]:
    """Return every relative name below `root` that has the form of a store path."""
    found = [name for name in names_in(root) if is_word(name) and name != "lost+found"]
    for _ in range(3):
        found = [f"{up}/{n}" for up in found for n in names_in(f"{root}/{up}") if is_word(n)]
    return list(filter(is_store_path, found))


def every_path(root: str) -> list[StorePath]:
    """Return every store path below `root`. A directory that cannot be read is an error."""
    marked = (name for name in path_names(root) if is_present(f"{root}/{name}/{GENERATED}"))
    return [StorePath(root, name) for name in marked]


def view_locations(root: str) -> list[str]:
    """Return the directories of the merged prefixes (views) cached in the store at `root`."""
    views = f"{root}/{GENERATED}/views"
    return [f"{views}/{name}" for name in names_in(views) if re.fullmatch("[0-9a-f]{32}", name)]


def needs_of(path: StorePath) -> list[StorePath] | None:
    """Return the dependencies of `path`, or None if its manifest and its links are both lost."""
    with _unless_damaged():
        return [path.dependency(used) for used in path.manifest.references]
    if not is_present(links := f"{path.location}/{GENERATED}/deps"):
        return None
    places = (text for text in _link_texts(links) if store_path_in(text))
    return [_linked(path.root, text) for text in places]


def shown_in(view: str) -> Shown:
    """Return the store paths merged in the cached prefix `view`, or none if it is a build's."""
    if not any(is_present(f"{view}/{GENERATED}/{name}") for name in ("deps", "launch")):
        return Shown()
    with _unless_damaged():
        record = read_tree_record(view)
        return Shown(record.roots, record.locations)
    locations = {}
    for text in _link_texts(view):
        while text.startswith("/") and not store_path_in(text):
            text = text.rpartition("/")[0]
        if text.startswith("/"):
            locations[store_path_in(text)] = text
    deps = f"{view}/{GENERATED}/deps"
    packages = {name for name in names_in(deps) if os.path.islink(f"{deps}/{name}")}
    return Shown(tuple(locations), locations, tuple(sorted(packages - {*map(name_of, locations)})))


def users_files(path: StorePath, lister: Lister = list_directory) -> list[str]:
    """Return the files that someone has added to the store path `path`, or changed in it."""
    with _unless_damaged():
        return list(foreign_in_path(path, lister))
    return list(foreign_by_time(path.location)) if is_present(path.location) else []


@contextlib.contextmanager
def _unless_damaged() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        pass
    except StoreError as error:
        if error.reason != "damaged":
            raise


def _linked(root: str, text: str) -> StorePath:
    path = store_path_in(text)
    return StorePath(text.removesuffix(f"/{path}") if text.startswith("/") else root, path)


def _link_texts(top: str) -> Iterator[str]:
    pending = [top]
    while pending:
        for entry in list(os.scandir(pending.pop())):
            if entry.is_symlink():
                yield os.readlink(entry.path)
            elif entry.is_dir():
                pending.append(entry.path)
