"""List the pins and recipes that have a newer upstream release, and how to update each.

The command also lists a release that lies outside the version bounds that you have set on a
pin, but `store lock --update` keeps to those bounds.

example: store outdated --project ./stack
"""

import argparse

from store.commands._common_flags import add_names, request_of
from store.commands._output import report, table
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.outdated import outdated

    rows = outdated(context, request_of(args))
    if not rows:
        context.reporter.event("outdated", "nothing has a newer release")
    return report(
        args, rows, table([(r.name, r.version, r.newest or "?", r.command) for r in rows])
    )
