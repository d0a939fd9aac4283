"""A graph as an indented tree, and in Graphviz's language."""

from collections.abc import Iterator

from derivations.derivation import DependencyKind
from store.base.units import size_text
from store.explain.graph import Graph, Node


def tree_lines(graph: Graph) -> Iterator[str]:
    """What a package needs is drawn once; where it comes again, `...` stands for that."""
    drawn: set[Node] = set()
    stack: list[tuple[str, str, DependencyKind, Node]] = [
        ("", "", "run", root) for root in reversed(graph.roots)
    ]
    while stack:
        branch, indent, kind, node = stack.pop()
        notes = [_state(node)] if kind == "run" else [kind, _state(node)]
        more = " ..." if node in drawn and node.needs else ""
        yield f"{branch}{node.name} {node.version} ({', '.join(notes)}){more}"
        if node not in drawn:
            drawn.add(node)
            for number, edge in enumerate(reversed(node.needs)):
                own, below = ("├─ ", "│  ") if number else ("└─ ", "   ")
                stack.append((indent + own, indent + below, *edge))


def dot_lines(graph: Graph) -> Iterator[str]:
    """Names and versions hold no character that would need quoting."""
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
