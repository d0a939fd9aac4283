"""Solve the packages that recipes import, and write their lock files.

example: store lock --recipes ./recipes py3-rich
"""

import argparse

from store import api
from store.commands._flags import add_names, request_of
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: api.Context, args: argparse.Namespace) -> int:
    files = api.lock(context, request_of(args))
    return report(args, files, files)
