"""Print the log of a build, whether it is running, has finished or has failed.

With no NAME, the command takes the project's latest build that has failed or is running.

example: store log py3-torch-rocm | tail
"""

import argparse
import shutil
import sys

from store.commands._common_flags import add_names, request_of
from store.commands._output import report
from store.context import Context
from store.realise.resolve_names import log_files

DEFAULTS_TO_FAILED_BUILD = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "?")


def run(context: Context, args: argparse.Namespace) -> int:
    (file,) = log_files(context, request_of(args))
    with open(file, "rb") as log:
        if args.json:
            return report(args, {"file": file, "text": log.read().decode(errors="replace")}, ())
        shutil.copyfileobj(log, sys.stdout.buffer)
    return 0
