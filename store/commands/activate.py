"""Print shell code that activates the project's environment and shows it in the prompt.

In sh, bash or zsh, run `eval "$(store activate)"`. In csh, save the output and `source` it.

example: store activate --shell csh >activate.csh
"""

import argparse
import os
import sys

from store.commands._common_flags import add_building
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shell",
        choices=("sh", "csh"),
        default="sh",
        help="the kind of shell to print code for (default: sh)",
    )
    add_building(parser)


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--json", "--platform"], "on `store activate`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.activate import activate

    sys.stdout.buffer.write(os.fsencode(activate(context, args.shell)) + b"\n")
    return 0
