"""After an upgrade of store, let the project use the new catalogue and build rules.

The command updates store.lock, and prints each change. After `store accept`,
`store realise --dry-run` shows what will be built again.

example: store accept --project ./stack
"""

import argparse

from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.realise.record_accepted_catalogue import accept


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add no flags, as `store accept` has none of its own."""


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store accept`")


def run(context: Context, args: argparse.Namespace) -> int:
    changes = accept(context)
    text = "`store realise --dry-run` shows what will be built again"
    context.reporter.event("accept", text if changes else "the project is up to date")
    return report(args, changes, (f"{change.platform}: {change}" for change in changes))
