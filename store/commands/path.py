"""Print the store paths that names stand for, without building.

example: store path py3-torch
"""

import argparse

from store import api
from store.commands._common_flags import add_names, request_of
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: api.Context, args: argparse.Namespace) -> int:
    rows = api.path(context, request_of(args))
    return report(args, rows, (row.path for row in rows))
