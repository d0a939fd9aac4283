"""Say why a package would be built, by comparing it with the most similar store path that exists.

If you name a store path, the command says why that store path was built.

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
    add_option(
        parser, "--against", "PATH", "compare with this store path instead of the most similar one"
    )


def run(context: Context, args: argparse.Namespace) -> int:
    results = explain(context, request_of(args), args.against)
    return report(args, results, (line for result in results for line in _lines(result)))


def _lines(result: Explanation) -> Iterator[str]:
    yield f"{result.name} {'exists' if result.present else 'is missing'}: {result.path}"
    if result.nearest:
        yield f"compared with {result.nearest}"
    elif not result.present:
        yield "no path of that name exists yet, here or in a reference area"
        if result.causes:
            yield "these of its dependencies have changed since they were built"
    for cause in result.causes:
        yield ""
        yield from cause_lines(cause)
