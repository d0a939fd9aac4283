"""After an upgrade, move the project to the new catalogue and build rules.

example: store accept --project ./stack
"""

import argparse

from store import api
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(context: api.Context, args: argparse.Namespace) -> int:
    changes = api.accept(context)
    text = "`store realise --dry-run` shows what will be built again"
    context.reporter.event("accept", text if changes else "the project is up to date")
    return report(args, changes, (f"{change.platform}: {change}" for change in changes))
