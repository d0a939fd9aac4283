"""Add, list or remove roots, which protect store paths and their closures from `store gc`.

`add` takes packages, and by default those of the project. `remove` takes a root's label, such
as the one that you gave with --as, or its package or store path.

example: store root add py3-torch-rocm --as production
"""

import argparse

from derivations.errors import InputError
from store.commands._common_flags import add_names, request_of
from store.commands._output import report, table
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("add", "list", "remove"), help="what to do")
    add_names(parser, "*")
    parser.add_argument(
        "--as",
        dest="label",
        metavar="LABEL",
        help=(
            "add: make one root with this label for all the packages; it replaces an earlier "
            "root with that label"
        ),
    )


def check_flags(args: argparse.Namespace) -> None:
    if args.action == "add":
        return
    refuse_unused(args, ["--platform", "--set"], f"on `store root {args.action}`")
    if args.label or bool(args.names) == (args.action == "list"):
        raise InputError(
            "usage",
            f"`store root {args.action}` does not take these arguments",
            "write `add [NAME...] [--as LABEL]`, `list` or `remove LABEL...`",
        )


def run(context: Context, args: argparse.Namespace) -> int:
    from store.gc.roots import add_roots, list_roots, remove_roots

    store = context.store
    if args.action == "add":
        roots = add_roots(context, request_of(args), args.label or "")
    else:
        roots = remove_roots(context, args.names) if args.names else list_roots(context)
    rows = [{"label": r.label, "paths": list(map(store.location_of, r.paths))} for r in roots]
    lines = table([(r.label, store.location_of(path)) for r in roots for path in r.paths])
    return report(args, rows, lines)
