"""Add, list or remove the roots, whose closures gc keeps.

example: store root add py3-torch-rocm --as production
"""

import argparse

from derivations.errors import InputError
from store import api
from store.commands._common_flags import add_names, request_of
from store.commands._output import report, table


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("add", "list", "remove"))
    add_names(parser, "*")
    parser.add_argument(
        "--as",
        dest="label",
        metavar="LABEL",
        help="add one root of this name, in place of what it kept before",
    )


def run(context: api.Context, args: argparse.Namespace) -> int:
    if args.action != "add" and (args.label or bool(args.names) == (args.action == "list")):
        raise InputError(
            "usage",
            f"`store root {args.action}` does not take these arguments",
            "write `add [NAME...] [--as LABEL]`, `list` or `remove LABEL...`",
        )
    store = context.store
    if args.action == "add":
        roots = api.add_roots(context, request_of(args), args.label or "")
    else:
        roots = api.remove_roots(context, args.names) if args.names else api.list_roots(context)
    rows = [{"label": r.label, "paths": list(map(store.location_of, r.paths))} for r in roots]
    lines = table([(r.label, store.location_of(path)) for r in roots for path in r.paths])
    return report(args, rows, lines)
