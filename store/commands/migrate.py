"""Move a project's pins into store.toml from the recipe `pins`, which earlier releases used.

After the move, each pin gets a store path of its own, and keeps its locked version.

example: store migrate --project ./stack
"""

import argparse

from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add no flags, as `store migrate` has none of its own."""


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store migrate`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.migrate_pins import migrate

    return report_written(context, args, migrate(context))
