"""Support `store gc NAME`: select the named paths, or say what still needs them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from derivations.graph_walk import nearest_first
from store.errors import StoreError
from store.gc.removal_candidates import Candidate
from store.gc.roots import Root

_MOST_NAMED = 5


def aged_to_select(named: Collection[str], items: Sequence[Candidate]) -> list[Candidate]:
    """Return gc's `items` with false times of last use, so that only the paths `named` look old."""
    return [replace(i, used=0 if i.kind == "path" and i.name in named else math.inf) for i in items]


def require_free(
    named: Collection[str], items: Sequence[Candidate], roots: Sequence[Root], busy: Collection[str]
) -> None:
    """Raise StoreError if a gc root, a command or another path needs one of the paths `named`.

    `busy` names the paths that running commands and programs use.
    """
    lines, paths = [], {item.name: item for item in items if item.kind == "path"}
    users = defaultdict(list)
    for item in paths.values():
        for needed in item.needs:
            users[needed].append(item.name)
    for path in named:
        reached = [
            paths[name] for name in nearest_first([path], users.__getitem__) if name in paths
        ]
        holders = list(_holders(path, named, reached, roots, busy))
        if len(holders) > _MOST_NAMED:
            holders[_MOST_NAMED:] = [f"and {len(holders) - _MOST_NAMED} more"]
        lines += [f"\n  {path}: {text}" for text in holders]
    if lines:
        hint = "name its dependants too, run `store root remove LABEL`, or wait for the command"
        raise StoreError("held", f"nothing was removed:{''.join(lines)}", hint)


def _holders(
    path: str,
    named: Collection[str],
    users: Sequence[Candidate],
    roots: Sequence[Root],
    busy: Collection[str],
) -> Iterator[str]:
    """Yield each reason why gc must keep `path`. `users` are it and its dependants."""
    names = {item.name for item in users}
    yield from (f"the root {root.label} keeps it" for root in roots if names & set(root.paths))
    if names & set(busy):
        yield "a running command or program uses it"
    yield from (item.stays for item in users if item.name == path and item.stays)
    yield from (f"{item.name} needs it" for item in users if item.name not in named)
