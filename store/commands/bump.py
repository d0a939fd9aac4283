"""Change a recipe to another version of its package, and update the checksums of its sources.

example: store bump libfoo 1.1
"""

import argparse

from store.commands._common_flags import add_switch
from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="one of your own recipes")
    parser.add_argument(
        "version",
        nargs="?",
        default="",
        metavar="VERSION",
        help="the new version (default: the newest upstream release)",
    )
    add_switch(
        parser, "--add", "add the version to the recipe, and keep the default, as `[replace]` needs"
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store bump`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.bump import bump

    return report_written(context, args, bump(context, args.name, args.version, add=args.add))
