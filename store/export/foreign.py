"""Find what someone added to or changed in an export, a published view or a published path."""

import os
from collections.abc import Iterator

from store.errors import StoreError
from store.export.profiles import profile_names
from store.objects.foreign import foreign_in, foreign_in_path, parents_of
from store.objects.names import is_store_path
from store.objects.path import StorePath
from store.views.record import VIEW_FILE, read_view


def foreign_in_view(folder: str) -> Iterator[str]:
    """Names below `folder`, also those in the store paths that it holds."""
    record = read_view(folder)
    held = list(filter(is_store_path, record.locations.values()))
    own = {VIEW_FILE, *(above for path in held for above in parents_of(path))}
    yield from foreign_in(
        folder, record.tree, lambda name, found: name in own and not found.is_symlink(), skip=held
    )
    for path in held:
        if os.path.isdir(f"{folder}/{path}"):
            try:
                yield from (f"{path}/{name}" for name in foreign_in_copy(StorePath(folder, path)))
            except StoreError:
                # Without its records, nothing in it can be told from someone's work.
                yield path


def foreign_in_copy(path: StorePath) -> Iterator[str]:
    """Names below an exported or published path. Raises StoreError if its records are damaged."""
    return foreign_in_path(path, profile_names(path))
