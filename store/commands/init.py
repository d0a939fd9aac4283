"""Start a project: write a store.toml, and print each new file.

example: store init --from requirements.txt
"""

import argparse

from store.commands._common_flags import add_path
from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser, "directory", "DIR", "by default, here", nargs="?", default=".")
    text = "take the pins of pip's requirements.txt or conda's environment.yml"
    add_path(parser, "--from", "FILE", text, default="", dest="pins")


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--project"], "on `store init`", "give the directory as DIR")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.init import init

    done = init(context, args.directory, args.platform, args.pins)
    return report_written(context, args, done)
