"""Realise packages, and run a command with them.

example: store run py3-torch -- python3 -c 'import torch; print(torch.__version__)'
"""

import argparse

from store.commands._common_flags import add_building, add_names, add_option, request_of
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context

TAKES_COMMAND = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_option(
        parser,
        "--model-gpu",
        "TARGET",
        "run on a model of this GPU target, which launches GPU kernels but computes nothing",
    )
    parser.usage = "%(prog)s [NAME...] [flags] -- COMMAND..."


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--json"], "on `store run`, whose output is the command's own")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.run import run as run_command

    return run_command(context, request_of(args), args.words, args.model_gpu, replace_process=True)
