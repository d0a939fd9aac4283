"""Print what a command that writes a project's files has done."""

import argparse
from typing import TYPE_CHECKING

from store import api
from store.commands._output import report

if TYPE_CHECKING:
    from store.author.init import Written


def report_written(context: api.Context, args: argparse.Namespace, done: "Written") -> int:
    for note in done.notes:
        context.reporter.warn(note)
    return report(args, done, done.files)
