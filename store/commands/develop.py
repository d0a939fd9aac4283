"""Make the project build a package from a development checkout, and print its directory.

The build tree is kept, so the next build compiles only what you have changed.

example: store develop libfoo ../libfoo
         store develop libfoo --stop
"""

import argparse

from store.commands._common_flags import add_path, add_switch
from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the package to work on")
    text = "the checkout; if it does not exist, the recipe's source is unpacked into it"
    add_path(parser, "directory", "DIR", text, nargs="?", default="")
    add_switch(
        parser, "--stop", "build from the recipe's source again; the checkout is not deleted"
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store develop`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.develop import develop

    return report_written(context, args, develop(context, args.name, args.directory, args.stop))
