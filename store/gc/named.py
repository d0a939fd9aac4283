"""Remove paths by name, or say what keeps them."""

import math
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from store.errors import StoreError
from store.gc.items import Candidate, dependants_first
from store.gc.roots import Root

_MOST_NAMED = 5


def only(named: Collection[str], items: Sequence[Candidate]) -> list[Candidate]:
    """`items`, with times at which an age limit takes the paths `named` and nothing else."""
    return [replace(i, used=0 if i.kind == "path" and i.name in named else math.inf) for i in items]


def require_free(
    named: Collection[str], items: Sequence[Candidate], roots: Sequence[Root], busy: Collection[str]
) -> None:
    """Raise StoreError unless all the relative paths `named` can go. `busy` are in use now."""
    lines, paths = [], dependants_first([item for item in items if item.kind == "path"])[::-1]
    for path in named:
        holders = list(_holders(path, named, paths, roots, busy))
        more = [f"and {len(holders) - _MOST_NAMED} more"] * (len(holders) > _MOST_NAMED)
        lines += [f"\n  {path}: {text}" for text in (*holders[:_MOST_NAMED], *more)]
    if lines:
        hint = "name its dependants too, run `store root remove LABEL`, or wait for the command"
        raise StoreError("held", f"nothing was removed:{''.join(lines)}", hint)


def _holders(
    path: str,
    named: Collection[str],
    paths: Sequence[Candidate],
    roots: Sequence[Root],
    busy: Collection[str],
) -> Iterator[str]:
    """`paths` are all of the store's, dependencies first."""
    users, names = [], set[str]()
    for item in paths:
        if item.name == path or not names.isdisjoint(item.needs):
            users.append(item)
            names.add(item.name)
    yield from (f"the root {root.label} keeps it" for root in roots if names & set(root.paths))
    if names & set(busy):
        yield "a running command or program uses it"
    yield from (item.stays for item in users if item.name == path and item.stays)
    yield from (f"{item.name} needs it" for item in users if item.name not in named)
