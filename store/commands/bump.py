"""Move a recipe to another version, with the checksums of its sources.

example: store bump libfoo 1.1
"""

import argparse

from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a recipe of yours")
    parser.add_argument(
        "version", nargs="?", default="", metavar="VERSION", help="by default the newest release"
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store bump`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.bump import bump

    return report_written(context, args, bump(context, args.name, args.version))
