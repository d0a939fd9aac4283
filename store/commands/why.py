"""Show the chains of dependencies through which one package needs another.

NEEDED is the package to look for. NEEDED may also be a pin, or one of the conda, Debian or PyPI
packages that an import recipe installs. The exit code is 1 if the packages do not depend on
NEEDED.

example: store why py3-torch-rocm comgr
"""

import argparse
from collections.abc import Iterator

from derivations.errors import InputError
from store.commands._common_flags import add_names, positive, request_of
from store.commands._output import report
from store.context import Context
from store.explain.graph import Chains, why


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, used_on_paths=["--set", "--platform"])
    parser.usage = "%(prog)s [NAME...] NEEDED [flags]"
    parser.add_argument(
        "--most",
        type=positive,
        default=10,
        metavar="N",
        help="the largest number of chains to show (default: 10)",
    )


def check_flags(args: argparse.Namespace) -> None:
    if not args.names:
        hint = "write `store why NEEDED` in a project, or `store why NAME NEEDED`"
        raise InputError("usage", "`store why` needs the package to look for", hint)
    args.needed = args.names.pop()


def run(context: Context, args: argparse.Namespace) -> int:
    result = why(context, request_of(args), args.needed, args.most)
    report(args, result, _lines(result, args.names, args.needed))
    return int(not result.count)


def _lines(result: Chains, names: list[str], needed: str) -> Iterator[str]:
    for first, *rest in result.chains:
        arrows = ("->" if link.kind == "run" else f"-({link.kind})->" for link in rest)
        yield first.name + "".join(
            f" {a} {link.name}" for a, link in zip(arrows, rest, strict=True)
        )
    if not result.count:
        yield f"{', '.join(names)} {'do' if names[1:] else 'does'} not need {needed}"
    elif more := result.count - len(result.chains):
        yield f"and {more} more; --most {result.count} shows all"
