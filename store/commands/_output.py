"""Print a command's result."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec

from store.base.escape_text import without_controls
from store.context import Context

if TYPE_CHECKING:
    from store.author.init import Written


def report(args: argparse.Namespace, result: object, lines: Iterable[str]) -> int:
    """Print `result` if --json was given, else `lines`. Returns the exit code 0."""
    if args.json:
        lines = [json.dumps(msgspec.to_builtins(result), indent=2)]
    sys.stdout.flush()
    sys.stdout.buffer.writelines(os.fsencode(without_controls(line)) + b"\n" for line in lines)
    sys.stdout.buffer.flush()
    return 0


def report_written(context: Context, args: argparse.Namespace, done: "Written") -> int:
    """Print the files that a command wrote, and warn of what it left for the user to do."""
    for note in done.notes:
        context.reporter.warn(note)
    return report(args, done, done.files)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
