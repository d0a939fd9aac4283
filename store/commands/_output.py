"""Print a command's result."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Sequence

import msgspec

from store.base.escapes import without_controls


def report(args: argparse.Namespace, result: object, lines: Iterable[str]) -> int:
    """Print `result` if --json was given, else `lines`."""
    if args.json:
        lines = [json.dumps(msgspec.to_builtins(result), indent=2)]
    sys.stdout.flush()
    sys.stdout.buffer.writelines(os.fsencode(without_controls(line)) + b"\n" for line in lines)
    sys.stdout.buffer.flush()
    return 0


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
