"""Remember for which versions a download was fetched.

Caches find a file by its checksum alone. So a recipe that gets a new version and keeps its
checksum would be built from the old version's file. A *mark* is a version, or the digest of an
address; a cached file serves a source with which it shares one.
"""

import contextlib
import os
from collections.abc import Iterable

from derivations import canonical
from derivations.recipes.recipe import Source
from store.base import disk
from store.base.cache_directory_layout import cache_directory, share_with_group

Marks = frozenset[str]


def marks_of(source: Source, version: str) -> Marks:
    """Return the version and the digest of the address, by which a download is remembered."""
    address = source.url or source.registry_file
    return frozenset((version, canonical.digest("address", address)) if address else ())


def marks_file(cache: str, sha256: str) -> str:
    return f"{cache}/downloads/versions/{sha256}"


def known_marks(cache: str, sha256: str) -> Marks:
    try:
        return frozenset(os.fsdecode(disk.read_bytes(marks_file(cache, sha256))).split())
    except FileNotFoundError:
        return frozenset()


def add_marks(cache: str, sha256: str, marks: Iterable[str]) -> None:
    """Record the versions and addresses, `marks`, for which the file `sha256` was downloaded.

    The caller must hold the download's lock.
    """
    if not (marks := set(marks)) or marks <= (known := known_marks(cache, sha256)):
        return
    # In a shared cache, the record may be another user's.
    with contextlib.suppress(PermissionError):
        disk.clear_partials(cache_directory(cache, "downloads/versions"))
        text = "".join(f"{mark}\n" for mark in sorted(known | marks))
        disk.write_atomically(marks_file(cache, sha256), text.encode())
        share_with_group(marks_file(cache, sha256))
