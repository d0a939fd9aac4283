"""Export packages: their closure and a view over it, as a folder or an archive."""

import contextlib
import os
from collections.abc import Iterator, Sequence

import msgspec

from derivations.errors import InputError
from derivations.sources import ARCHIVE_SUFFIXES
from store import disk
from store.context import Context
from store.export.copy import copy_path, require_room
from store.export.layout import write_layout
from store.export.relocation import LIST_FILE, files_with_sites, relocation_files
from store.export.view import plan_view
from store.objects.manifest import Manifest, Provenance
from store.objects.path import StorePath, content_conflicts
from store.objects.place import Place

ARCHIVE_SUFFIX = ".tar.zst"
# An archive's bytes must not depend on where it is written.
ARCHIVE_PREFIX = "/opt/store-export"


class Export(msgspec.Struct, frozen=True):
    """`sites` are the files that hold `prefix`; like `paths`, they are relative to the export."""

    location: str
    prefix: str
    paths: list[str]
    sites: list[str]


def export(
    context: Context, roots: Sequence[StorePath], to: str, prefix: str = "", link: bool = False
) -> Export:
    """Write the folder or .tar.zst `to`, whole or not at all. An earlier export gives way.

    With `link`, a folder's files are hard links to the store's.
    """
    to, prefix = check_destination(context, to, prefix)
    closure, place = context.store.closure(roots), Place(prefix.rstrip("/"))
    for conflict in content_conflicts(closure):
        context.reporter.warn(conflict)
    for path in closure:
        require_room(path, place)
    layout = plan_view(
        roots, closure, {path.path: path.path for path in closure}, relocation_files(closure)
    )
    packed = to.endswith(ARCHIVE_SUFFIX)

    def fill(folder: str) -> None:
        for path in closure:
            context.reporter.event(path.name, "exporting")
            manifest = _timeless(path.manifest) if packed else None
            target = f"{folder}/{path.path}"
            copy_path(context.store, path, target, place, link=link or packed, manifest=manifest)
        write_layout(folder, layout)

    with _beside(to) as spare:
        if packed:
            from store.export.archive import write_archive

            with context.store.scratch() as scratch, open(f"{spare}/new", "xb") as file:
                fill(scratch)
                write_archive(scratch, file, context.settings.jobs)
                file.flush()
                os.fsync(file.fileno())
        else:
            fill(f"{spare}/new")
            check_destination(context, to, prefix)
            if os.path.exists(f"{to}/{LIST_FILE}"):
                os.rename(to, f"{spare}/old")
        os.replace(f"{spare}/new", to)
    return Export(to, prefix, [path.path for path in closure], files_with_sites(closure))


def check_destination(context: Context, to: str, prefix: str) -> tuple[str, str]:
    """Refuse what `export` could not write to. Returns both as absolute paths."""

    def refuse(problem: str, hint: str) -> InputError:
        return InputError("bad-destination", problem, hint)

    if not to:
        raise refuse("--to is empty", "name a folder, or a file that ends in .tar.zst")
    named, to = os.path.abspath(to), os.path.realpath(to)
    if packed := to.endswith(ARCHIVE_SUFFIX):
        if os.path.isdir(to):
            raise refuse(f"{to} is a folder", "give the archive another name")
    elif to.lower().endswith(ARCHIVE_SUFFIXES):
        raise refuse(f"cannot write {to}", f"the one kind of archive is {ARCHIVE_SUFFIX}")
    elif os.path.lexists(to) and not os.path.isdir(to):
        raise refuse(f"{to} is not a folder", "name a new or empty folder")
    elif os.path.isdir(to) and (found := _not_ours(to)):
        raise refuse(f"{to} holds {found}, which no export wrote", "name a new or empty folder")
    elif os.path.ismount(to):
        raise refuse(f"{to} is a mount point", "name a folder in it")
    if f"{to}/".startswith(f"{os.path.realpath(context.store.root)}/"):
        raise refuse(f"{to} lies in the store", "name a place outside it")
    if prefix and not prefix.startswith("/"):
        raise refuse(f"--prefix {prefix} is not absolute", "give the final place from / on")
    prefix = os.path.normpath(prefix or (ARCHIVE_PREFIX if packed else named))
    if ":" in prefix or "\n" in prefix:
        raise refuse(
            f"no search path can hold {prefix!r}", "choose a place without a colon or a line end"
        )
    return to, prefix


def _not_ours(folder: str) -> str:
    """A file in `folder` that no export put there, or that was edited, if there is one."""
    if not os.path.exists(f"{folder}/{LIST_FILE}"):
        return min(os.listdir(folder), default="")
    for entry in disk.walk(folder):
        is_data = entry.is_file(follow_symlinks=False) and not entry.name.endswith(".pyc")
        if is_data and entry.stat().st_mtime != disk.EPOCH:
            return entry.path.removeprefix(f"{folder}/")
    return ""


@contextlib.contextmanager
def _beside(to: str) -> Iterator[str]:
    spare = f"{os.path.dirname(to)}/.partial-export-{os.urandom(8).hex()}"
    os.makedirs(spare)
    try:
        yield spare
    finally:
        disk.remove_tree(spare)


def _timeless(manifest: Manifest) -> Manifest:
    """Without the times and sizes of one machine's build, so that two stores give one archive."""
    old = manifest.provenance
    return msgspec.structs.replace(
        manifest, provenance=Provenance(old.method, weakened=old.weakened)
    )
