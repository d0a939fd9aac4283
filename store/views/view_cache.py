"""Views that the store keeps, each under a digest of what it is made from."""

from collections.abc import Callable, Sequence

from derivations import canonical
from derivations.tree import Tree
from store.objects.generated import TreePlan, make_read_only, recorded, write_tree
from store.objects.local import Store
from store.objects.path import StorePath

# Part of each cached view's name; raise it when the same inputs would give another view.
_REVISION = 5


def cached_view(
    store: Store,
    inputs: object,
    plan: Callable[[], TreePlan],
    closure: Sequence[StorePath] = (),
    finish: Callable[[str, Tree], None] = make_read_only,
) -> str:
    """Return the directory that holds `plan()`, which must follow from `inputs` alone.

    gc keeps it while it keeps all of `closure`, as a virtual environment may rest on it.
    """

    def write(directory: str) -> None:
        finish(directory, write_view(directory, plan(), closure))

    return store.cached_folder("views", canonical.digest("view", [_REVISION, inputs]), write)


def write_view(directory: str, plan: TreePlan, closure: Sequence[StorePath]) -> Tree:
    """Write `plan` and a record that names `closure`. Returns the listing."""
    needed = {used.path for path in closure for used in path.manifest.references}
    roots = [path.path for path in closure if path.path not in needed]
    whole = recorded(plan, roots=roots, locations={p.path: p.location for p in closure})
    return write_tree(directory, whole, link=True)
