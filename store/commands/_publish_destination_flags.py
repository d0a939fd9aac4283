"""The flags by which a command names the directory or CVMFS repository that it changes."""

import argparse

from derivations.errors import InputError
from store.base.units import parse_duration
from store.commands._common_flags import add_path, add_switch
from store.context import Context
from store.publish.destination import DEFAULT_WAIT, Destination


def add_area(parser: argparse.ArgumentParser, flag: str, or_cache: bool = False) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    if or_cache:
        where.add_argument(
            flag, dest="directory", metavar="DIR_OR_URL", help="the area's directory, or the cache"
        )
    else:
        add_path(where, flag, "DIR", "the area's directory", dest="directory")
    where.add_argument(
        "--cvmfs",
        metavar="REPO[/SUB]",
        help="the area's CVMFS repository, and its subdirectory there",
    )
    add_path(
        parser,
        "--prefix",
        "FINAL",
        "the path at which users will see the area's directory (default: where it is)",
        default="",
    )
    parser.add_argument(
        "--tag", default="", help="with --cvmfs: the tag that the new CVMFS revision gets"
    )
    parser.add_argument(
        "--wait",
        metavar="TIME",
        help="the longest time to wait for other publishers (default: 10min)",
    )
    add_switch(parser, "--dry-run", "only say what would change")


def destination_of(context: Context, args: argparse.Namespace) -> Destination:
    wait: float = DEFAULT_WAIT
    if args.wait is not None:
        wait = parse_duration(f"{args.wait}s" if args.wait.isdecimal() else args.wait)
    if args.cvmfs is None and not args.tag:
        return Destination(context, args.directory, args.prefix, wait)
    if args.cvmfs is not None and not args.prefix:
        from store.publish.cvmfs_repository import Repository

        return Repository(context, args.cvmfs, args.tag, wait)
    raise InputError("usage", "--tag goes only with --cvmfs, and --prefix never", "leave it out")
