"""Add packages to the project, lock and realise it, and print its environment.

A SPEC is a recipe if there is one of that name, and else from PyPI. recipe:, pypi: or conda: before
it says which. A Python package may also be ./PATH or 'NAME @ ADDRESS'. After an error the project
is as it was. With no SPEC, it installs what the project lists, and first locks what you have
changed by hand.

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
        "names", nargs="*", metavar="SPEC", help="NAME, NAME@VERSION, or a requirement"
    )
    parser.set_defaults(many_names=True)
    add_option(parser, "--group", "NAME", "put the pins into a group, which is never shipped")
    add_option(parser, "--index", "NAME", "take the pins from an index that the settings name")
    add_switch(parser, "--no-binary", "build the pins from source")
    parser.add_argument(
        "-e", "--editable", action="store_true", help="import a directory's code where it lies"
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
