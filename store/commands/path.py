"""Print the store paths that names stand for, without building.

example: store path py3-torch
"""

import argparse

from store import api
from store.commands._flags import add_names, request_of
from store.commands._output import report
from store.realise.resolve import resolve


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: api.Context, args: argparse.Namespace) -> int:
    rows = []
    for target in resolve(context, request_of(args)):
        location, found = context.store.location_of(target.path), context.store.peek(target.path)
        rows.append({"name": target.name, "path": location, "exists": bool(found)})
    return report(args, rows, (str(row["path"]) for row in rows))
