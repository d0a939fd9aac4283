"""Print the code that makes a shell complete commands, flags and recipe names.

example: eval "$(store completion bash)"
"""

import argparse

from argcomplete.shell_integration import shellcode

from store import api
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "fish", "tcsh", "zsh"))


def run(context: api.Context, args: argparse.Namespace) -> int:
    code = shellcode(["store"], shell=args.shell)
    return report(args, {"shell": args.shell, "code": code}, [code])
