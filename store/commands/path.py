"""Print the store path that each package has or would have, without building anything.

example: store path py3-torch
"""

import argparse

from store.commands._common_flags import add_names, request_of
from store.commands._output import report
from store.context import Context
from store.realise.resolve_names import locations


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    rows = locations(context, request_of(args))
    return report(args, rows, (row.path for row in rows))
