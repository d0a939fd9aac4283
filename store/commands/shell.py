"""Open a shell in the sandbox of a failed build, or of a build that has not started yet.

With no NAME, the command takes the project's latest failed build.

example: store shell app            # fix something, then: store realise app --resume
         store shell app -- make -n
"""

import argparse

from store.commands._common_flags import (
    add_building,
    add_list,
    add_names,
    add_switch,
    request_of,
)
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context

TAKES_COMMAND = True
DEFAULTS_TO_FAILED_BUILD = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "?")
    add_building(parser)
    add_switch(parser, "--fresh", "start from the patched sources, not from the failed build")
    add_list(
        parser,
        "--with",
        "NAME",
        "also put this package into the sandbox, such as a debugger",
        "tools",
    )
    parser.usage = "%(prog)s [NAME] [flags] [-- COMMAND...]"


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--json"], "on `store shell`, whose output is the command's own")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.build_shell import shell

    return shell(context, request_of(args), args.words, args.fresh, args.tools)
