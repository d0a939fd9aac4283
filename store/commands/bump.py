"""Move a recipe to another version, with the checksums of its sources.

example: store bump libfoo 1.1
"""

import argparse

from store import api
from store.commands._written import report_written


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a recipe of yours")
    parser.add_argument("version", metavar="VERSION", help="the version to move it to")


def run(context: api.Context, args: argparse.Namespace) -> int:
    return report_written(context, args, api.bump(context, args.name, args.version))
