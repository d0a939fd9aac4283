"""Make the dependency graph of recipes or store paths, and find chains of dependencies in it."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from derivations.derivation import DependencyKind, Derivation, Step
from derivations.errors import InputError, suggest
from derivations.graph_walk import dependencies_first, first_users, nearest_first
from derivations.recipes.project_pin_tables import (
    ALL_PINS,
    LOCAL_PINS,
    ONE_PIN,
    PIN_PREFIX,
    PIN_REGISTRY,
    WITH_NEEDS,
    path_name,
)
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.registries import rules_of
from store.context import Context
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import id_of, name_of, platform_of, version_of
from store.realise.resolve_names import Request, resolve, with_local_pins


class Node(msgspec.Struct, eq=False):
    """One package of a graph, with an edge in `needs` for each of its dependencies.

    `step` is None if it was not planned from a recipe, and `found` if it is not realised.
    `derivation` is None if both are, as for a build tool that gc has removed.
    """

    path: str
    derivation: Derivation | None
    step: Step | None
    found: StorePath | None
    needs: list[tuple[DependencyKind, "Node"]] = []

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def version(self) -> str:
        return version_of(self.path)

    @property
    def id(self) -> str:
        return id_of(self.path)


class Graph(msgspec.Struct, frozen=True):
    """A dependency graph. `nodes` holds the `roots` and all that they reach, nearest first."""

    roots: list[Node]
    nodes: list[Node]


class ChainItem(msgspec.Struct, frozen=True):
    """One package of a chain. `kind` says how the package before it depends on it."""

    name: str
    version: str
    path: str
    kind: DependencyKind | None


class Chains(msgspec.Struct, frozen=True):
    """The shortest `chains` from one package to another, and the `count` of all such chains."""

    count: int
    chains: list[list[ChainItem]]


class _Chain(msgspec.Struct, frozen=True):
    """A chain as a linked list: `node` depends on the first package of `rest`, as `kind` says."""

    node: Node
    kind: DependencyKind | None = None
    rest: "_Chain | None" = None
    build_edges: int = 0
    edges: int = 0


def graph_of(context: Context, request: Request, build: bool = False) -> Graph:
    """Return the run-time graph, and with `build` also the build-time one. Builds nothing."""
    nodes: dict[str, Node] = {}

    def node_of(path: str, step: Step | None) -> Node:
        if path not in nodes:
            found, step = context.store.peek(path), None if step and step.is_stored else step
            derivation = step.derivation if step else found.manifest.derivation if found else None
            nodes[path] = Node(path, derivation, step, found)
        return nodes[path]

    def link(node: Node) -> list[Node]:
        for kind, path, step in _needs(node):
            if build or kind == "run":
                node.needs.append((kind, node_of(path, step)))
        return _needed(node)

    targets = resolve(context, request)
    roots = [node_of(t.path, t if isinstance(t, Step) else None) for t in targets]
    return Graph(list(dict.fromkeys(roots)), nearest_first(roots, link))


def why(context: Context, request: Request, needed: str, most: int = 10) -> Chains:
    """Find up to `most` chains of dependencies from each requested package to `needed`.

    `needed` is a name, a store path, or a conda, Debian or PyPI package that a recipe imports.
    Chains of run-time dependencies come first.
    """
    names = with_local_pins(context, request).names
    # Those hold all the pins, so each chain would come twice.
    names = [name for name in names if name != ALL_PINS or LOCAL_PINS not in names]
    graph = graph_of(context, msgspec.structs.replace(request, names=names), build=True)
    bare = needed.removeprefix(PIN_PREFIX).partition("@")[0]
    spellings = {bare, project_name(bare)}
    pin = path_name(PIN_PREFIX + needed.removeprefix(PIN_PREFIX)).replace(WITH_NEEDS, ONE_PIN, 1)
    ends = (
        {node for node in graph.nodes if _is(node, needed)}
        or {node for node in graph.nodes if _is(node, pin)}
        or {
            node
            for node in graph.nodes
            if node.derivation and spellings & {one.name for one in node.derivation.packages}
        }
    )
    locked = _follow_lock_file(context, graph, project_name(bare.removeprefix(ONE_PIN)), ends)
    if not ends and "/" not in needed and not context.catalogue.has(bare) and not locked:
        hint = suggest(bare, (node.name for node in graph.nodes), "see `store graph --build`")
        raise InputError("unknown-name", f"no recipe and nothing in the closure is {bare}", hint)
    counts: dict[Node, int] = {}
    best: dict[Node, list[_Chain]] = {}
    for node in dependencies_first(graph.roots, _needed):
        if node in ends:
            counts[node], best[node] = 1, [_Chain(node)]
            continue
        counts[node] = sum(counts.get(need, 0) for _, need in node.needs)
        found = [
            _Chain(node, kind, rest, rest.build_edges + (kind != "run"), rest.edges + 1)
            for kind, need in node.needs
            for rest in best.get(need, ())
        ]
        best[node] = sorted(found, key=lambda chain: (chain.build_edges, chain.edges))[:most]
    chains = [_items(chain) for goal in graph.roots for chain in best[goal]]
    return Chains(sum(counts[goal] for goal in graph.roots), chains)


def _follow_lock_file(context: Context, graph: Graph, package: str, ends: set[Node]) -> bool:
    """Give each of the project's pins that needs `package` the edge of its shortest way there.

    Store paths lack these edges, which only the lock file has. `ends` are what holds `package`.
    Returns whether the lock file pins it.
    """
    catalogue = context.catalogue
    planned = [node for node in graph.nodes if node.step and catalogue.is_pin(node.name)]
    if not (groups := [node for node in planned if not node.name.startswith(ONE_PIN)]):
        return False
    file, platform = catalogue.recipe(ALL_PINS), catalogue.platform(platform_of(groups[0].path))
    lock = file.read_lock(file.versions[file.default], platform)
    users = defaultdict(list)
    for pin in lock.packages:
        for name in pin.needs:
            users[name].append(pin.name)
    next_on_way = first_users([package], users.__getitem__)
    pins = {n.name.removeprefix(ONE_PIN): n for n in planned if n not in groups}
    for name, following in next_on_way.items():
        if following and name in pins:
            nodes = [pins[following]] if following in pins else ends
            pins[name].needs = [("run", node) for node in nodes]
    written = {project_name(rules_of(PIN_REGISTRY).name_in(text)) for text in lock.request.packages}
    for group in groups:
        asked = {group.name.partition("+")[2]} if group.name.startswith(WITH_NEEDS) else written
        if asked & next_on_way.keys():
            others = {node for name, node in pins.items() if name not in asked}
            group.needs = [(kind, node) for kind, node in group.needs if node not in others]
    return any(pin.name == package for pin in lock.packages)


def _items(first: _Chain) -> list[ChainItem]:
    items = []
    chain: _Chain | None = first
    kind = None
    while chain:
        items.append(ChainItem(chain.node.name, chain.node.version, chain.node.path, kind))
        kind, chain = chain.kind, chain.rest
    return items


def _needed(node: Node) -> list[Node]:
    return [need for _, need in node.needs]


def _needs(node: Node) -> Iterator[tuple[DependencyKind, str, Step | None]]:
    if node.step:
        yield from ((kind, step.path, step) for kind, step in node.step.dependencies)
    elif node.found:
        manifest = node.found.manifest
        seen = {id_of(r.path): r.path for r in (*manifest.references, *manifest.built_against)}
        for used in manifest.derivation.dependencies:
            # A manifest does not say where the dependencies of its check lay.
            if used.id in seen:
                yield used.kind, seen[used.id], None


def _is(node: Node, text: str) -> bool:
    named = text in (node.name, f"{node.name}@{node.version}")
    return named or text.rstrip("/").endswith(node.path)
