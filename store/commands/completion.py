"""Print the code that makes a shell complete commands, flags and recipe names.

example: eval "$(store completion bash)"
"""

import argparse

from argcomplete.shell_integration import shellcode

from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", choices=("bash", "fish", "tcsh", "zsh"), help="the shell to print code for"
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store completion`")


def run(context: Context, args: argparse.Namespace) -> int:
    code = shellcode(["store"], shell=args.shell)
    return report(args, {"shell": args.shell, "code": code}, [code])
