"""Start a project: write a store.toml, and print each new file.

example: store init --from requirements.txt
"""

import argparse

from store import api
from store.commands._common_flags import add_option
from store.commands._written import report_written


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=".", metavar="DIR", help="by default, here")
    text = "take the pins of pip's requirements.txt or conda's environment.yml"
    add_option(parser, "--from", "FILE", text)


def run(context: api.Context, args: argparse.Namespace) -> int:
    done = api.init(context, args.folder, args.platform, getattr(args, "from"))
    return report_written(context, args, done)
