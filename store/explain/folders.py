"""Store paths that are named by where they lie, in any tree."""

import os

from store.objects.names import is_store_path
from store.objects.path import StorePath, path_below


def path_at(folder: str) -> StorePath | None:
    parts = os.path.realpath(folder).split("/")
    relative = "/".join(parts[-4:])
    return path_below("/".join(parts[:-4]), relative) if is_store_path(relative) else None
