"""The flags by which `publish` and `retire` name the directory or CVMFS repository to change."""

import argparse

from derivations.errors import InputError
from store.base.units import parse_duration
from store.commands._common_flags import add_option, add_path, add_switch
from store.context import Context
from store.publish.destination import Destination


def add_area(parser: argparse.ArgumentParser, flag: str) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    add_path(where, flag, "DIR", "an area in a directory", dest="directory")
    where.add_argument("--cvmfs", metavar="REPO[/SUB]", help="an area in a CVMFS repository")
    add_path(parser, "--prefix", "FINAL", "where users will see DIR (default: DIR)", default="")
    parser.add_argument("--tag", default="", help="name the new CVMFS revision")
    add_option(parser, "--wait", "TIME", "for other publishers (default: 10min)", "10min")
    add_switch(parser, "--dry-run", "only say what would change")


def destination_of(context: Context, args: argparse.Namespace) -> Destination:
    wait = parse_duration(f"{args.wait}s" if args.wait.isdecimal() else args.wait)
    if args.cvmfs is None and not args.tag:
        return Destination(context, args.directory, args.prefix, wait)
    if args.cvmfs is not None and not args.prefix:
        from store.publish.cvmfs_repository import Repository

        return Repository(context, args.cvmfs, args.tag, wait)
    raise InputError("usage", "--tag goes only with --cvmfs, and --prefix never", "leave it out")
