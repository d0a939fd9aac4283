"""Draw a closure, as a tree or for Graphviz.

example: store graph py3-torch-rocm --dot | dot -Tsvg >closure.svg
"""

import argparse

from store import api
from store.commands._common_flags import add_names, add_switch, request_of
from store.commands._output import report
from store.explain.drawing import dot_lines, tree_lines


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_switch(parser, "--build", "add the build-time dependencies")
    add_switch(parser, "--dot", "write Graphviz's language")


def run(context: api.Context, args: argparse.Namespace) -> int:
    graph = api.graph(context, request_of(args), args.build)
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
