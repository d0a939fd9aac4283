"""Run a command in the environment of some packages, realising them first.

example: store run py3-torch -- python3 -c 'import torch; print(torch.__version__)'
"""

import argparse

from store import api
from store.commands._common_flags import add_building, add_names, add_option, request_of

TAKES_COMMAND = True


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_option(parser, "--model-gpu", "TARGET", "model an AMD GPU; no instruction runs")
    parser.usage = "%(prog)s NAME... [options] -- COMMAND..."


def run(context: api.Context, args: argparse.Namespace) -> int:
    return api.run(
        context,
        request_of(args),
        args.words,
        args.model_gpu,
        replace_process=True,
    )
