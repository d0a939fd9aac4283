"""Write a recipe for an archive, a git address, a directory or a PyPI name.

example: store new https://example.org/libfoo-1.0.tar.gz
         store new bitarray==3.4.0
"""

import argparse

from store.commands._common_flags import add_option
from store.commands._output import report_written
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a path, an address or a PyPI name")
    add_option(parser, "--name", "NAME", "the recipe's name; by default the source's")
    add_option(parser, "--version", "VERSION", "its version, and the git tag or release to take")
    add_option(parser, "--system", "SYSTEM", "the build system to use, if the source has several")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.new import new

    done = new(context, args.source, args.name, args.version, args.platform, args.system)
    return report_written(context, args, done)
