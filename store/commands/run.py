"""Run a command in the environment of some packages, realising them first.

example: store run py3-torch -- python3 -c 'import torch; print(torch.__version__)'
"""

import argparse
import os
import signal

from derivations.errors import InputError
from store import api
from store.commands._flags import add_building, add_names, request_of
from store.views.run import run_environment

TAKES_COMMAND = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    parser.usage = "%(prog)s NAME... [options] -- COMMAND..."


def run(context: api.Context, args: argparse.Namespace) -> int:
    if not args.words:
        raise InputError("usage", "there is no command to run", "write `store run NAME -- COMMAND`")
    variables = run_environment(context.store, api.realise(context, request_of(args)), os.environ)
    context.store.hold_through_exec()
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(args.words[0], args.words, variables)
    except OSError as error:
        raise InputError(
            "no-command",
            f"cannot run {args.words[0]}: {error.strerror}",
            "name the package that has it before the --",
        ) from None
