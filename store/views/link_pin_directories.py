"""Let a merged prefix take each directory that a pin has in site-packages as a whole.

A view then costs a few links for each of a project's pins, however many files the pins have.
"""

from collections import Counter
from collections.abc import Sequence

from derivations.file_tree import Tree
from derivations.recipes.project_pin_tables import GROUP
from store.objects.store_path import StorePath


def pin_outlines(closure: Sequence[StorePath]) -> dict[StorePath, Tree]:
    """Return the outline (see `StorePath.outline`) of each pin that a view need not look into.

    Two kinds of pin are left out. One shares a directory with another package, as a namespace does.
    The other has machine code that seeks libraries by `..`, which would lead out of the view.
    """
    outlines = {path: path.outline for path in closure if _stays_within(path)}
    if not outlines:
        return {}
    directories = {
        path: _package_directories(outlines.get(path) or path.tree, path.platform.site_packages)
        for path in closure
    }
    holders = Counter(name for names in directories.values() for name in names)
    return {
        path: outline
        for path, outline in outlines.items()
        if all(holders[name] == 1 for name in directories[path])
    }


def _stays_within(path: StorePath) -> bool:
    derivation = path.manifest.derivation
    return derivation.group == GROUP and not any(p.reaches_out for p in derivation.packages)


def _package_directories(tree: Tree, site_packages: str) -> list[str]:
    inside, depth = f"{site_packages}/", site_packages.count("/") + 1
    return [
        name
        for name in tree
        if name.count("/") == depth and name.startswith(inside)
        if tree[name].kind == "dir" and not name.endswith("/__pycache__")
    ]
