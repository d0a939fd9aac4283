"""Check the destination of an export, and put the export there in one step."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from derivations import canonical
from derivations.errors import require_utf8
from derivations.plan.hashed_inputs import ARCHIVE_SUFFIXES
from store.base import disk, file_locks
from store.base.detect_directory_kind import SITES_LIST, VIEW_RECORD, require_kind
from store.base.untrusted_directories import move_into
from store.context import Context
from store.errors import refusal
from store.export.container_image import check_prefix, is_image_archive
from store.export.reproducible_tar import is_export_archive
from store.objects.removal.user_changes import foreign_in_view

ARCHIVE_SUFFIX = ".tar.zst"
IMAGE_SUFFIX = ".oci.tar"
# An archive's bytes must not depend on where it is written.
ARCHIVE_PREFIX = "/opt/store-export"
_PARTIAL = ".partial-export-"


def check_destination(context: Context, to: str, prefix: str) -> tuple[str, str]:
    """Raise an error unless an export can be written to `to`, for use at `prefix`.

    Returns both as absolute paths.
    """
    to, prefix = resolve_destination(context, to, prefix)
    if os.path.lexists(to):
        with taking_turn(context, to):
            require_replaceable(to)
    return to, prefix


def resolve_destination(context: Context, to: str, prefix: str) -> tuple[str, str]:
    """Check an export's destination `to` and final location `prefix`, and return them absolute.

    It does not look at what lies there now.
    """
    if not to:
        raise refusal("--to is empty", "name a directory, or a file that ends in .tar.zst")
    named, to = os.path.abspath(to), os.path.realpath(to)
    if packed := to.endswith((ARCHIVE_SUFFIX, IMAGE_SUFFIX)):
        if os.path.isdir(to):
            raise refusal(f"{to} is a directory", "give the archive another name")
    elif to.lower().endswith(ARCHIVE_SUFFIXES):
        raise refusal(
            f"cannot write {to}",
            f"end its name in {ARCHIVE_SUFFIX}, or for an image in {IMAGE_SUFFIX}",
        )
    nearest = os.path.dirname(to) if packed else to
    while not os.path.lexists(nearest):
        nearest = os.path.dirname(nearest)
    if not os.path.isdir(nearest):
        raise refusal(f"{nearest} is not a directory", "name a new or empty directory")
    if f"{to}/".startswith(f"{os.path.realpath(context.store.root)}/"):
        raise refusal(f"{to} lies in the store", "name a place outside it")
    if prefix and not prefix.startswith("/"):
        raise refusal(f"--prefix {prefix} is not absolute", "give the final place from / on")
    prefix = os.path.normpath(prefix or (ARCHIVE_PREFIX if packed else named))
    if ":" in prefix or "\n" in prefix:
        raise refusal(
            f"no search path can hold {prefix!r}", "choose a place without a colon or a line end"
        )
    if to.endswith(IMAGE_SUFFIX):
        require_utf8(prefix, "an image's --prefix", "choose another")
        check_prefix(prefix)
    return to, prefix


def has_export_records(directory: str) -> bool:
    return all(os.path.exists(f"{directory}/{name}") for name in (SITES_LIST, VIEW_RECORD))


def require_replaceable(to: str) -> None:
    """Raise an error unless `to` is absent, empty or an unchanged export.

    Call it inside `taking_turn`.
    """
    if os.path.isdir(to):
        require_kind(to, "export", "--to", "name a new or empty directory")
        names = foreign_in_view(to) if has_export_records(to) else sorted(os.listdir(to))
        for name in (name for name in names if not name.startswith(_PARTIAL)):
            hint = "move that away, or name a new or empty directory"
            raise refusal(f"{to} holds {name}, which no export wrote", hint)
    elif os.path.lexists(to):
        is_ours = is_image_archive if to.endswith(IMAGE_SUFFIX) else is_export_archive
        if not os.path.isfile(to) or (os.path.getsize(to) and not is_ours(to)):
            raise refusal(f"{to} is a file which no export wrote", "move it away, or name another")


@contextlib.contextmanager
def taking_turn(context: Context, to: str) -> Iterator[None]:
    """Wait until no other export is writing `to`, and keep the others out during the block."""
    name = f"{_PARTIAL}{canonical.digest('export', to)}.lock"
    lock = f"{_staging_parent(to)}/{name}"
    with file_locks.locked_and_removed(lock, context.waiting("export", f"another export to {to}")):
        yield


def _staging_parent(to: str) -> str:
    """Return the directory to write in: the parent of `to`, if a rename from there can work."""
    above = os.path.dirname(to)
    fixed = os.path.ismount(to) or not os.access(above, os.W_OK)
    return to if fixed and os.path.isdir(to) else above


@contextlib.contextmanager
def staging(to: str) -> Iterator[str]:
    """Yield a temporary name to write to. When the block ends, it is renamed to `to`."""
    parent = _staging_parent(to)
    os.makedirs(parent, exist_ok=True)
    _remove_abandoned(parent)
    staged, lock = _new_staging(parent)

    def replace(new: str, to: str) -> None:
        if to not in (parent, os.getcwd()):
            if os.path.isdir(to):
                os.replace(to, f"{staged}/old")
            return os.replace(new, to)
        # It can't be moved, or the user's shell stands in it.
        for name in os.listdir(to):
            if not name.startswith(_PARTIAL):
                os.rename(f"{to}/{name}", f"{staged}/old/{name}")
        move_into(new, to)
        return disk.sync_directory(to)

    try:
        os.mkdir(f"{staged}/old")
        yield f"{staged}/new"
        disk.commit(f"{staged}/new", to, replace)
    finally:
        try:
            disk.remove_tree(staged)
        finally:
            os.close(lock)


def _new_staging(parent: str) -> tuple[str, int]:
    """Create a temporary directory for an export in `parent`, and return it with its lock.

    Until it is locked, another export may take it for abandoned and remove it.
    """
    while True:
        os.mkdir(staged := f"{parent}/{_PARTIAL}{os.urandom(8).hex()}")
        with contextlib.suppress(FileNotFoundError):
            lock = os.open(staged, os.O_RDONLY)
            # Some network file systems can't lock a directory. Then nobody can take it away either.
            with contextlib.suppress(OSError):
                fcntl.flock(lock, fcntl.LOCK_EX)
            if os.path.isdir(staged):
                return staged, lock
            os.close(lock)


def _remove_abandoned(parent: str) -> None:
    for name in os.listdir(parent):
        if name.startswith(_PARTIAL):
            with contextlib.suppress(OSError), disk.opened(f"{parent}/{name}") as lock:
                if file_locks.try_lock(lock):
                    disk.remove_tree(f"{parent}/{name}")
