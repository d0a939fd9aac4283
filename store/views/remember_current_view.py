"""Tell that a view is still the one for some packages, without reading any manifest.

A store path changes only by being replaced, and then its manifest is another file. So the store
notes a digest of where each path of a view lies, and of which file its manifest is.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence

from blake3 import blake3

from store.base import disk
from store.errors import StoreError
from store.objects.generated_trees import paths_in_view, writer
from store.objects.local_store import Store
from store.objects.manifest import MANIFEST_FILE
from store.objects.store_path import StorePath


def is_current(store: Store, view: str, goals: Sequence[StorePath]) -> bool:
    """Return whether `remember_current` was told of `view` and `goals`, and nothing has changed.

    If so, the view is kept from gc and counted as used.
    """
    key = os.path.basename(view)
    with contextlib.suppress(OSError, StoreError):
        noted = disk.read_bytes(_file(store, view))
        if view == store.acquire_directory("views", key):
            return noted == _state(store, goals, paths_in_view(view))
    return False


def remember_current(
    store: Store, view: str, goals: Sequence[StorePath], closure: Sequence[StorePath]
) -> None:
    """Note that `view`, which merges all of `closure`, is the view of `goals` on any host."""
    # A full disk must not keep anyone from using what is there.
    with contextlib.suppress(OSError, StoreError):
        state = _state(store, goals, (path.path for path in closure))
        # Another command may have replaced a path since this one read its manifest.
        if all(StorePath(p.root, p.path).manifest.listing == p.manifest.listing for p in closure):
            os.makedirs(os.path.dirname(file := _file(store, view)), exist_ok=True)
            # A note that is half written matches nothing, so it needs no sync.
            with open(file, "wb") as stream:
                stream.write(state)


def _state(store: Store, goals: Sequence[StorePath], closure: Iterable[str]) -> bytes:
    lines = [writer(), store.root, *(goal.location for goal in goals)]
    for path in closure:
        location = store.location_of(path) if store.areas else f"{store.root}/{path}"
        status = os.stat(manifest := f"{location}/{MANIFEST_FILE}")
        lines.append(f"{status.st_ino} {status.st_ctime_ns} {status.st_size} {manifest}")
    return blake3(os.fsencode("\0".join(lines))).hexdigest().encode()


def _file(store: Store, view: str) -> str:
    return f"{store.state}/current/{os.path.basename(view)}"
