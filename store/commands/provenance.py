"""Print how store paths were made, in SLSA's format, as one in-toto statement on each line.

example: store provenance py3-torch-rocm --closure >torch.intoto.jsonl
"""

import argparse
import json

from store.commands._common_flags import add_names, add_switch, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_switch(parser, "--closure", "also print the provenance of the dependencies")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.explain.provenance import provenance

    statements = provenance(context, request_of(args), args.closure)
    return report(args, statements, map(json.dumps, statements))
