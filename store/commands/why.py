"""Show the chains of dependencies by which one package needs another.

Exits with 1 if it does not.

example: store why py3-torch-rocm comgr
"""

import argparse
from collections.abc import Iterator

from store.commands._common_flags import add_names, positive, request_of
from store.commands._output import report
from store.context import Context
from store.explain.graph import Chains, why


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, 1, used_on_paths=["--set", "--platform"])
    parser.add_argument("needed", metavar="NEEDED", help="the same, or a package inside an import")
    parser.add_argument(
        "--most", type=positive, default=10, metavar="N", help="how many chains to show (10)"
    )


def run(context: Context, args: argparse.Namespace) -> int:
    result = why(context, request_of(args), args.needed, args.most)
    report(args, result, _lines(result, args.names[0], args.needed))
    return int(not result.count)


def _lines(result: Chains, name: str, needed: str) -> Iterator[str]:
    for first, *rest in result.chains:
        arrows = ("->" if link.kind == "run" else f"-({link.kind})->" for link in rest)
        yield first.name + "".join(
            f" {a} {link.name}" for a, link in zip(arrows, rest, strict=True)
        )
    if not result.count:
        yield f"{name} does not need {needed}"
    elif more := result.count - len(result.chains):
        yield f"and {more} more; --most {result.count} shows all"
