"""Download everything that packages are built from, so that you can realise them offline.

example: store fetch py3-torch-rocm
"""

import argparse

from store.commands._common_flags import add_names, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.fetch_sources import fetch

    files = fetch(context, request_of(args))
    return report(args, files, files)
