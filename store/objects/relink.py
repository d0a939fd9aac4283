"""Point a store path at other copies of its dependencies, after their reference area has gone."""

import os

from store.base import disk
from store.objects.local import Store
from store.objects.path import StorePath, area_gone
from store.objects.place import lay_out
from store.objects.rescue import rescue_foreign


def relink(store: Store, path: StorePath) -> StorePath:
    """Nothing is built: content does not depend on where its dependencies lie."""
    for reference in path.manifest.references:
        linked = path.dependency(reference)
        if not store.find(reference.path) and not os.path.isdir(linked.location):
            raise area_gone(path, linked)
    store.closure([path])
    store.require_writable()
    # Not `making`, which the caller may hold.
    with disk.locked(f"{store.state}/locks/relink"), store.scratch() as scratch:
        path = StorePath(path.root, path.path)
        if all(map(os.path.isdir, path.links_elsewhere().values())):
            return path
        rescue_foreign(path)
        lay_out(path.tree, lambda name: store.pool.original(path, name), f"{scratch}/out")
        return store.register(f"{scratch}/out", path.manifest, path.tree, replace=True)
