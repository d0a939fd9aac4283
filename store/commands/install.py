"""Add packages to the project, lock and realise it, and print the path of its environment.

A SPEC means a recipe if there is one of that name, and otherwise a package from PyPI. To choose
where a package comes from, start the SPEC with `recipe:`, `pypi:` or `conda:`. A Python package
may also be given as `./PATH` or `'NAME @ ADDRESS'`. If the command fails, the project stays as
it was.

With no SPEC, the command installs what the project lists. If you have edited the project's
requirements by hand, the command first updates the lock files to match.

example: store install py3-torch 'rich>=14' conda:hdf5
         store install --group dev pytest
"""

import argparse

from store.commands._common_flags import add_building, add_option, add_switch
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="SPEC",
        help="a package to add: NAME, NAME@VERSION, or a requirement such as `'rich>=14'`",
    )
    add_option(
        parser,
        "--group",
        "NAME",
        "put the pins into this pin group, which is not exported, pushed or published",
    )
    add_option(
        parser,
        "--index",
        "NAME",
        "take the pins from this index, which `[indexes]` in the settings names",
    )
    add_switch(parser, "--no-binary", "build the pins from source, even if they have wheels")
    parser.add_argument(
        "-e",
        "--editable",
        action="store_true",
        help="let Python import the package's modules from its directory, so edits take effect",
    )
    add_building(parser)


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store install`", "set platform in store.toml")
    if not args.names:
        refuse_unused(args, ["--group", "--index", "--no-binary", "--editable"], "without a SPEC")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.install import install

    done = install(
        context,
        args.names,
        group=args.group,
        index=args.index,
        no_binary=args.no_binary,
        editable=args.editable,
    )
    return report(args, done, filter(None, [done.environment]))
