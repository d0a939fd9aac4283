"""Walk a dependency graph, depth first or breadth first. No other module has its own walk.

A graph is given by its `starts`, and by a function `needs` that returns the nodes which one node
depends on. Each walk calls `needs` once for each node that it reaches, so its cost is linear in
nodes and edges. None is recursive, so a chain may be deeper than Python's stack.

Two nodes are the same if `key` gives equal values for them, and the first one met is kept.
By default a node is its own key.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

_Node = TypeVar("_Node")
_Key = TypeVar("_Key", bound=Hashable)


def _itself(node: object) -> Hashable:
    return node


def dependencies_first(
    starts: Iterable[_Node],
    needs: Callable[[_Node], Iterable[_Node]],
    key: Callable[[_Node], Hashable] = _itself,
    cycle_error: Callable[[list[_Node]], Exception] | None = None,
) -> list[_Node]:
    """Return `starts` and all that they reach, each after all that it needs.

    The walk is depth first, in the order of `starts` and of what `needs` returns, and it takes
    each of those only when it has finished the one before.

    An edge that closes a cycle is passed over. If `cycle_error` is given, it is called with the
    cycle instead, as in `[a, b, a]`, and what it returns is raised.
    """
    ordered: list[_Node] = []
    seen: set[Hashable] = set()
    # The nodes on the way from a start to where the walk is, by their keys.
    chain: dict[Hashable, _Node] = {}
    unvisited = [iter(starts)]
    while unvisited:
        for node in unvisited[-1]:
            identity = key(node)
            if identity not in seen:
                seen.add(identity)
                chain[identity] = node
                unvisited.append(iter(needs(node)))
                break
            if cycle_error and identity in chain:
                start = list(chain).index(identity)
                raise cycle_error([*list(chain.values())[start:], node])
        else:
            unvisited.pop()
            if chain:
                ordered.append(chain.popitem()[1])
    return ordered


def levels(
    starts: Iterable[_Node],
    needs: Callable[[_Node], Iterable[_Node]],
    key: Callable[[_Node], Hashable] = _itself,
) -> Iterator[list[_Node]]:
    """Yield `starts`, then the new nodes that those need, and so on. Cycles do no harm.

    `needs` is called for a level's nodes only when the caller asks for the next level. So the
    caller can first fetch, in parallel, whatever `needs` will read.
    """
    seen: set[Hashable] = set()

    def new_among(nodes: Iterable[_Node]) -> list[_Node]:
        new = []
        for node in nodes:
            if (identity := key(node)) not in seen:
                seen.add(identity)
                new.append(node)
        return new

    level = new_among(starts)
    while level:
        yield level
        level = new_among(needed for node in level for needed in needs(node))


def nearest_first(
    starts: Iterable[_Node],
    needs: Callable[[_Node], Iterable[_Node]],
    key: Callable[[_Node], Hashable] = _itself,
) -> list[_Node]:
    """Return `starts` and all that they reach, breadth first."""
    return [node for level in levels(starts, needs, key) for node in level]


def first_users(
    starts: Iterable[_Key], needs: Callable[[_Key], Iterable[_Key]]
) -> dict[_Key, _Key | None]:
    """Walk breadth first, and map each node to the one that led to it. A start maps to None."""
    users: dict[_Key, _Key | None] = dict.fromkeys(starts)

    def noting_user(user: _Key) -> Iterator[_Key]:
        for needed in needs(user):
            users.setdefault(needed, user)
            yield needed

    nearest_first(list(users), noting_user)
    return users


def chain_to(node: _Key, users: Mapping[_Key, _Key | None]) -> list[_Key]:
    """Return a shortest chain from a start to `node`. `users` is what `first_users` returned."""
    chain = [node]
    while (user := users[chain[-1]]) is not None:
        chain.append(user)
    return chain[::-1]


def by_height(needs: Mapping[_Key, Iterable[_Key]]) -> list[list[_Key]]:
    """Return the keys of `needs` in as few lists as can be, of which each needs only earlier ones.

    `needs` has the dependencies of each node, and must list dependencies first.
    """
    heights: dict[_Key, int] = {}
    found: dict[int, list[_Key]] = {}
    for node, used in needs.items():
        heights[node] = 1 + max((heights.get(other, 0) for other in used), default=0)
        found.setdefault(heights[node], []).append(node)
    return list(found.values())
