"""Check that a new package and its run-time dependencies can be merged into one prefix."""

from collections.abc import Sequence

from derivations.tree import Tree
from store.objects.manifest import Manifest
from store.objects.path import StorePath
from store.views.choose_gpu_backend import split_by_backend
from store.views.merge import merge


def require_one_prefix(
    manifest: Manifest, tree: Tree, out: str, closure: Sequence[StorePath]
) -> None:
    """Raise StoreError if the new package in `out` and its `closure` have colliding files."""
    new = StorePath("", manifest.path)
    new.location, new.manifest, new.tree = out, manifest, tree
    paths = [*closure, new]
    has_variants = any(path.manifest.derivation.backend for path in paths)
    for part in split_by_backend([new], paths).values() if has_variants else [paths]:
        merge([part])
