"""Draw a dependency graph as an indented tree, or in Graphviz's language."""

from collections.abc import Iterator

from derivations.derivation import DependencyKind
from derivations.graph_walk import dependencies_first
from store.base.units import size_text
from store.explain.graph import Graph, Node


def tree_lines(graph: Graph) -> list[str]:
    """Draw the graph as a tree. A package's dependencies are drawn once, and later as `...`."""
    lines = []
    # For each node that has been drawn, what goes before the lines of its dependencies.
    indents: dict[Node, str] = {}

    def draw(branch: str, indent: str, kind: DependencyKind, node: Node) -> Node:
        notes = [_state(node)] if kind == "run" else [kind, _state(node)]
        more = " ..." if node in indents and node.needs else ""
        lines.append(f"{branch}{node.name} {node.version} ({', '.join(notes)}){more}")
        indents.setdefault(node, indent)
        return node

    def draw_needs(node: Node) -> Iterator[Node]:
        for number, edge in enumerate(node.needs, 1):
            own, below = ("├─ ", "│  ") if number < len(node.needs) else ("└─ ", "   ")
            yield draw(indents[node] + own, indents[node] + below, *edge)

    # The walk takes the next edge only when it has finished all below the last.
    dependencies_first((draw("", "", "run", goal) for goal in graph.roots), draw_needs)
    return lines


def dot_lines(graph: Graph) -> Iterator[str]:
    """Draw the graph for Graphviz. Nothing is escaped, as names and versions need no escapes."""
    yield "digraph closure {"
    yield "  rankdir=LR; node [shape=box];"
    for node in graph.nodes:
        label = rf"{node.name} {node.version}\n{_state(node)}"
        yield f'  "{node.id}" [label="{label}", style={"solid" if node.found else "dotted"}];'
    for node in graph.nodes:
        for kind, need in node.needs:
            style = "" if kind == "run" else f' [style=dashed, label="{kind}"]'
            yield f'  "{node.id}" -> "{need.id}"{style};'
    yield "}"


def _state(node: Node) -> str:
    return size_text(node.found.manifest.size) if node.found else "not here"
