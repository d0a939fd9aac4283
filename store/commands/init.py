"""Start a project: write a store.toml, and print the name of each new file.

example: store init --from requirements.txt
"""

import argparse

from derivations.errors import InputError
from store.commands._common_flags import add_list, add_path
from store.commands._output import report_written
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_path(
        parser,
        "directory",
        "DIR",
        "the project's directory (default: the working directory)",
        nargs="?",
        default=".",
    )
    text = "take the packages of a requirements.txt, environment.yml, pyproject.toml or pixi.toml"
    add_path(parser, "--from", "FILE", text, default="", dest="pins")
    text = (
        "with --from: also take this extra, dependency group or pixi feature, or take this "
        "pixi environment instead of the default one"
    )
    add_list(parser, "--with", "NAME", text, "parts")


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--project"], "on `store init`", "give the directory as DIR")
    if args.parts and not args.pins:
        raise InputError("usage", "--with has no effect without --from", "name the file")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.author.init import init

    done = init(context, args.directory, args.platform, args.pins, args.parts)
    return report_written(context, args, done)
