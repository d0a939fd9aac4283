"""Write a recipe for an archive, a git repository, a directory or a package on PyPI.

example: store new https://example.org/libfoo-1.0.tar.gz
         store new bitarray==3.4.0
"""

import argparse

from store.commands._common_flags import add_option
from store.commands._output import report_written
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a path, an address, or a name on PyPI as NAME or NAME==VERSION",
    )
    add_option(
        parser, "--name", "NAME", "the recipe's name (default: the name that the source gives)"
    )
    add_option(
        parser,
        "--version",
        "VERSION",
        "the recipe's version, which also chooses the git tag or upstream release",
    )
    add_option(parser, "--system", "SYSTEM", "the build system to use, if the source has several")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.new_recipe import new

    done = new(context, args.source, args.name, args.version, args.platform, args.system)
    return report_written(context, args, done)
