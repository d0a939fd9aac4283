"""Views that the store keeps, each under a digest of what it is made from."""

from collections.abc import Callable, Mapping

from derivations import canonical
from store.objects.generated import TreePlan, make_read_only, recorded, write_tree
from store.objects.local import Store

# Part of each cached view's name; raise it when the same inputs would give another view.
_REVISION = 2


def cached_view(
    store: Store, inputs: object, plan: Callable[[], TreePlan], locations: Mapping[str, str] = {}
) -> str:
    """Return the directory that holds `plan()`, which must follow from `inputs` alone."""

    def write(directory: str) -> None:
        make_read_only(directory, write_tree(directory, recorded(plan(), locations=locations)))

    return store.cached_folder("views", canonical.digest("view", [_REVISION, inputs]), write)
