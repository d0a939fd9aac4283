"""Take a directory into the store as it is, and print its store path.

example: store add ./calibration --name calibration --version 2026.1
"""

import argparse

from store.commands._common_flags import add_list
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the directory to take")
    parser.add_argument("--name", required=True, help="the package's name")
    parser.add_argument("--version", required=True, help="the package's version")
    add_list(parser, "--keep-link", "PATTERN", "keep these links, wherever they lead")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.build.add_directory import add_tree

    path = add_tree(context, args.directory, args.name, args.version, args.platform, args.keep_link)
    return report(args, {"name": path.name, "path": path.location}, [path.location])
