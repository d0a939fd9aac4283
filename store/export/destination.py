"""Where an export may go, and putting it there whole."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from derivations.sources import ARCHIVE_SUFFIXES
from store import disk
from store.context import Context
from store.errors import StoreError, refusal
from store.export.profiles import profile_names
from store.export.record import VIEW_FILE, read_view
from store.export.relocation import LIST_FILE
from store.objects.manifest import MANIFEST_FILE, PLACE_FILE, TREE_FILE
from store.objects.path import StorePath
from store.objects.place import dependency_links
from store.views.launchers import LAUNCH_FILE

ARCHIVE_SUFFIX = ".tar.zst"
# An archive's bytes must not depend on where it is written.
ARCHIVE_PREFIX = "/opt/store-export"
_SPARE = ".partial-export-"


def check_destination(context: Context, to: str, prefix: str) -> tuple[str, str]:
    """Refuse what `export` could not write to. Returns both as absolute paths."""
    if not to:
        raise refusal("--to is empty", "name a folder, or a file that ends in .tar.zst")
    named, to = os.path.abspath(to), os.path.realpath(to)
    if packed := to.endswith(ARCHIVE_SUFFIX):
        if os.path.isdir(to):
            raise refusal(f"{to} is a folder", "give the archive another name")
    elif to.lower().endswith(ARCHIVE_SUFFIXES):
        raise refusal(f"cannot write {to}", f"the one kind of archive is {ARCHIVE_SUFFIX}")
    elif os.path.isdir(to) and (found := _not_ours(to)):
        raise refusal(f"{to} holds {found}, which no export wrote", "name a new or empty folder")
    nearest = os.path.dirname(to) if packed else to
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        raise refusal(f"{nearest} is not a folder", "name a new or empty folder")
    if f"{to}/".startswith(f"{os.path.realpath(context.store.root)}/"):
        raise refusal(f"{to} lies in the store", "name a place outside it")
    if prefix and not prefix.startswith("/"):
        raise refusal(f"--prefix {prefix} is not absolute", "give the final place from / on")
    prefix = os.path.normpath(prefix or (ARCHIVE_PREFIX if packed else named))
    if ":" in prefix or "\n" in prefix:
        raise refusal(
            f"no search path can hold {prefix!r}", "choose a place without a colon or a line end"
        )
    return to, prefix


def has_export_records(folder: str) -> bool:
    return all(os.path.exists(f"{folder}/{name}") for name in (LIST_FILE, VIEW_FILE))


def _not_ours(folder: str) -> str:
    """A file in `folder` that no export put there, or that was edited, if there is one."""
    if not has_export_records(folder):
        return min((name for name in os.listdir(folder) if not name.startswith(_SPARE)), default="")
    written = _written(folder)
    for entry in disk.walk(folder):
        name = entry.path.removeprefix(f"{folder}/")
        is_bytecode = name.endswith(".pyc") and "/__pycache__/" in entry.path
        if name.startswith(_SPARE) or is_bytecode or entry.is_dir(follow_symlinks=False):
            continue
        if name not in written or (not entry.is_symlink() and entry.stat().st_mtime != disk.EPOCH):
            return name
    return ""


def _written(folder: str) -> set[str]:
    """The names that the export at `folder` was given."""
    record = read_view(folder)
    names = {VIEW_FILE, *record.tree}
    for path in (StorePath(folder, place) for place in record.locations.values()):
        # What lies in a path that has lost its records can't be told from someone's work.
        with contextlib.suppress(StoreError):
            own = [*path.tree, *profile_names(path), *dependency_links(path.manifest, {})]
            own += [MANIFEST_FILE, TREE_FILE, PLACE_FILE, LAUNCH_FILE]
            names.update(f"{path.path}/{name}" for name in own)
    return names


@contextlib.contextmanager
def staging(to: str) -> Iterator[str]:
    """A name to write to. What lies there when the block ends takes the place of `to`."""
    above = os.path.dirname(to)
    fixed = os.path.ismount(to) or to == os.getcwd() or not os.access(above, os.W_OK)
    parent = to if fixed and os.path.isdir(to) else above
    os.makedirs(parent, exist_ok=True)
    _remove_abandoned(parent)
    spare, lock = _new_spare(parent)
    try:
        os.mkdir(f"{spare}/old")
        yield f"{spare}/new"
        disk.sync_file_system(spare)
        if parent == to:
            _swap_contents(spare, to)
        else:
            if os.path.isdir(to):
                os.replace(to, f"{spare}/old")
            os.replace(f"{spare}/new", to)
        disk.sync_folder(parent)
    finally:
        try:
            disk.remove_tree(spare)
        finally:
            os.close(lock)


def _new_spare(parent: str) -> tuple[str, int]:
    """A folder and its lock. Until it is locked, another export may take it for abandoned."""
    while True:
        os.mkdir(spare := f"{parent}/{_SPARE}{os.urandom(8).hex()}")
        with contextlib.suppress(FileNotFoundError):
            lock = os.open(spare, os.O_RDONLY)
            # Some network file systems can't lock a folder. Then nobody can take it away either.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.isdir(spare):
                return spare, lock
            os.close(lock)


def _remove_abandoned(parent: str) -> None:
    for name in os.listdir(parent):
        if name.startswith(_SPARE):
            with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                stack.callback(os.close, lock := os.open(f"{parent}/{name}", os.O_RDONLY))
                if disk.try_lock(lock):
                    disk.remove_tree(f"{parent}/{name}")


def _swap_contents(spare: str, to: str) -> None:
    """For a folder that can't be moved, or that the user's shell stands in."""
    for name in os.listdir(to):
        if not name.startswith(_SPARE):
            os.rename(f"{to}/{name}", f"{spare}/old/{name}")
    for name in os.listdir(f"{spare}/new"):
        os.rename(f"{spare}/new/{name}", f"{to}/{name}")
