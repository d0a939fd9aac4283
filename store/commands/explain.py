"""Say why a package would be built: what changed since the nearest path that exists.

Given a store path, says why that one was built.

example: store explain py3-torch-rocm --reference /cvmfs/sw.example.org/week0
"""

import argparse
from collections.abc import Iterator

from store.commands._common_flags import add_names, add_option, request_of
from store.commands._output import report
from store.context import Context
from store.explain.rebuild_causes import Explanation, explain
from store.explain.rebuild_messages import cause_lines


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_option(parser, "--against", "PATH", "compare with this path, not the nearest")


def run(context: Context, args: argparse.Namespace) -> int:
    results = explain(context, request_of(args), args.against)
    return report(args, results, (line for result in results for line in _lines(result)))


def _lines(result: Explanation) -> Iterator[str]:
    yield f"{result.name} {'exists' if result.present else 'is missing'}: {result.path}"
    if result.nearest:
        yield f"compared with {result.nearest}"
    elif not result.present:
        yield "no path of that name exists yet, here or in a reference area"
    for cause in result.causes:
        yield ""
        yield from cause_lines(cause)
