"""Build a package from a checkout, keeping its build tree. Prints the directory.

example: store develop libfoo ../libfoo
         store develop libfoo --stop
"""

import argparse

from store import api
from store.commands._common_flags import add_switch
from store.commands._written import report_written


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a recipe")
    text = "the checkout; if it is not there, the recipe's source is unpacked into it"
    parser.add_argument("folder", nargs="?", default="", metavar="DIR", help=text)
    add_switch(parser, "--stop", "use the recipe's source again; the checkout stays")


def run(context: api.Context, args: argparse.Namespace) -> int:
    return report_written(context, args, api.develop(context, args.name, args.folder, args.stop))
