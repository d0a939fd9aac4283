"""Draw the dependencies of packages, as a tree of text or for Graphviz.

example: store graph py3-torch-rocm --dot | dot -Tsvg >closure.svg
"""

import argparse

from store.commands._common_flags import add_names, add_switch, request_of
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.explain.draw_graph import dot_lines, tree_lines
from store.explain.graph import graph_of


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_switch(parser, "--build", "also draw the build-time dependencies")
    add_switch(parser, "--dot", "print the graph in Graphviz's DOT language")


def check_flags(args: argparse.Namespace) -> None:
    if args.json:
        refuse_unused(args, ["--dot"], "with --json", "keep one of them")


def run(context: Context, args: argparse.Namespace) -> int:
    graph = graph_of(context, request_of(args), args.build)
    nodes = [
        {
            "name": node.name,
            "version": node.version,
            "path": node.path,
            "size": node.found.manifest.size if node.found else None,
            "needs": [{"kind": kind, "path": need.path} for kind, need in node.needs],
        }
        for node in graph.nodes
    ]
    result = {"roots": [root.path for root in graph.roots], "nodes": nodes}
    return report(args, result, dot_lines(graph) if args.dot else tree_lines(graph))
