"""Write packages and all they need as a tree that works at any path, without store.

example: store export torch-stack --to torch.tar.zst --prefix /opt/torch
"""

import argparse

from store import api
from store.base.directory_kinds import SITES_LIST
from store.commands._common_flags import add_building, add_names, add_option, add_switch, request_of
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    parser.add_argument(
        "--to", required=True, metavar="DIR", help="a directory a .tar.zst, or an image: .oci.tar"
    )
    add_option(parser, "--prefix", "FINAL", "where it will end up (default: DIR)")
    add_switch(parser, "--link", "hard-link the store's files; an edit then damages the store")


def run(context: api.Context, args: argparse.Namespace) -> int:
    done = api.export(context, request_of(args), args.to, args.prefix, args.link)
    if done.digest:
        context.reporter.event("export", f"the image's digest is {done.digest}")
    elif done.sites:
        context.reporter.event(
            "export",
            f"{len(done.sites)} of its files, listed in {SITES_LIST}, hold the path {done.prefix}; "
            "at any other, run bin/store-relocate",
        )
    return report(args, done, [done.location])
