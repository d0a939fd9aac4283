"""Write packages and their closures as one tree that runs in any directory, without store.

example: store export torch-stack --to torch.tar.zst --prefix /opt/torch
"""

import argparse

from store.base.detect_directory_kind import SITES_LIST
from store.commands._common_flags import (
    add_building,
    add_names,
    add_path,
    add_switch,
    request_of,
)
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_path(
        parser,
        "--to",
        "DIR",
        "where to write: a directory, an archive `NAME.tar.zst` or an image `NAME.oci.tar`",
        required=True,
    )
    add_path(
        parser,
        "--prefix",
        "FINAL",
        "where the export will be used (default: DIR, or for a file /opt/store-export)",
        default="",
    )
    add_switch(
        parser,
        "--link",
        "use hard links instead of copies; editing a file then also damages the store",
    )


def check_flags(args: argparse.Namespace) -> None:
    if args.to.endswith((".tar.zst", ".oci.tar")):
        refuse_unused(args, ["--link"], "on an archive")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.export_packages import export

    done = export(context, request_of(args), args.to, args.prefix, args.link)
    if done.digest:
        context.reporter.event("export", f"the image's digest is {done.digest}")
    elif done.sites:
        context.reporter.event(
            "export",
            f"{len(done.sites)} of its files, listed in {SITES_LIST}, hold the path {done.prefix}; "
            "at any other, run bin/store-relocate",
        )
    return report(args, done, [done.location])
