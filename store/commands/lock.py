"""Choose exact versions for the project's pins and for imports, and write their lock files.

A pin that is already locked keeps its version if it can.

example: store lock --recipes ./recipes py3-rich
"""

import argparse

from store.commands._common_flags import add_list, add_names, add_switch, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    group = parser.add_mutually_exclusive_group()
    text = "move this pin to the newest version that its bounds allow, and keep the others"
    add_list(group, "--update", "PACKAGE", text)
    add_switch(group, "--update-all", "choose the version of every pin again")
    text = "keep the pins, and check that the indexes still offer each of them"
    add_switch(group, "--refresh", text)
    add_switch(parser, "--dry-run", "only say which pins would change")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.lock.write_lock_files import lock

    files = lock(
        context, request_of(args), args.update, args.update_all, args.refresh, args.dry_run
    )
    return report(args, files, files)
