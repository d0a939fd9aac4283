"""The flags that name an area to change."""

import argparse

from derivations.errors import InputError
from store import api
from store.base.units import parse_duration
from store.commands._common_flags import add_option, add_switch
from store.publish.destination import Destination


def add_area(parser: argparse.ArgumentParser, flag: str) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument(flag, dest="folder", metavar="DIR", help="an area in a directory")
    where.add_argument("--cvmfs", metavar="REPO[/SUB]", help="an area in a CVMFS repository")
    add_option(parser, "--prefix", "FINAL", "where users will see DIR (default: DIR)")
    parser.add_argument("--tag", default="", help="name the new CVMFS revision")
    add_option(parser, "--wait", "TIME", "for other publishers (default: 10min)", "10min")
    add_switch(parser, "--dry-run", "only say what would change")


def destination_of(context: api.Context, args: argparse.Namespace) -> Destination:
    wait = parse_duration(args.wait + "s" * args.wait.isdecimal())
    if args.cvmfs is None and not args.tag:
        return Destination(context, args.folder, args.prefix, wait)
    if args.cvmfs is not None and not args.prefix:
        return api.Repository(context, args.cvmfs, args.tag, wait)
    raise InputError("usage", "--tag goes only with --cvmfs, and --prefix never", "leave it out")
