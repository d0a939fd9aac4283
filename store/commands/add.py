"""Copy a directory into the store as it is, and print its store path.

To add a package to a project, use `store install` instead.

example: store add ./calibration --name calibration --version 2026.1
"""

import argparse
import os

from derivations.errors import InputError
from store.commands._common_flags import add_list
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", metavar="DIR", help="the directory to copy")
    parser.add_argument("--name", help="the name of the new package (required)")
    parser.add_argument("--version", help="the version of the new package (required)")
    add_list(
        parser,
        "--keep-link",
        "PATTERN",
        "keep the symbolic links that match, instead of copying their targets",
    )


def check_flags(args: argparse.Namespace) -> None:
    if not (args.name and args.version):
        problem = "`store add` takes a directory into the store, and needs --name and --version"
        hint = (
            "give both"
            if os.path.isdir(args.directory)
            else f"try `store install {args.directory}`"
        )
        raise InputError("usage", problem, hint)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.build.add_directory import add_tree

    path = add_tree(context, args.directory, args.name, args.version, args.platform, args.keep_link)
    return report(args, {"name": path.name, "path": path.location}, [path.location])
