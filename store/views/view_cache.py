"""Cache merged prefixes (views) in the store, each under a digest of what it is made from."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from derivations.file_tree import Tree
from store.objects.dependency_seen_by_build import key_of
from store.objects.generated_trees import TreePlan, make_read_only, recorded, write_tree, writer
from store.objects.local_store import Store
from store.objects.store_path import StorePath

T = TypeVar("T")


def cached_view(
    store: Store, plan: Callable[[T], TreePlan], value: T, closure: Sequence[StorePath]
) -> str:
    """Return the store's directory with the files `plan(value)`, and write it if it is missing.

    Its name is a digest of `value` and of the code that plans, so `plan` must read nothing else. gc
    keeps it while it keeps all of `closure`, as a virtual environment may rest on it.
    """

    def write(directory: str) -> None:
        make_read_only(directory, write_view(directory, plan(value), closure))

    return store.cached_directory("views", view_key(plan, value), write)


def view_key(plan: Callable[[T], object], value: T) -> str:
    """Return the name under which the store keeps the files `plan(value)`."""
    return key_of("view", [writer(), plan.__name__, value])


def write_view(directory: str, plan: TreePlan, closure: Sequence[StorePath]) -> Tree:
    """Write the merged prefix `plan`, with a note of its packages `closure`. Return its listing."""
    needed = {used.path for path in closure for used in path.manifest.references}
    goals = [path.path for path in closure if path.path not in needed]
    whole = recorded(plan, goals=goals, locations={p.path: p.location for p in closure})
    return write_tree(directory, whole, link=True)
