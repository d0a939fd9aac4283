"""Remove packages from the project, lock and realise it, and print the path of its environment.

example: store uninstall rich
"""

import argparse

from store.commands._common_flags import add_building
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="+",
        metavar="NAME",
        help=(
            "a package to remove; if the name is ambiguous, start it with `recipe:`, `pypi:` or"
            " `conda:`"
        ),
    )
    add_building(parser)


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store uninstall`", "set platform in store.toml")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.install import uninstall

    done = uninstall(context, args.names)
    return report(args, done, filter(None, [done.environment]))
