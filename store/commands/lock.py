"""Solve the packages that recipes import, and write their lock files.

example: store lock --recipes ./recipes py3-rich
"""

import argparse

from store.commands._flags import add_names, request_of
from store.commands._output import report
from store.context import Context
from store.lock.write import lock


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    files = lock(context, request_of(args))
    return report(args, files, files)
