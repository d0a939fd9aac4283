"""Delete views or packages from an area, together with the store paths that only they use.

With --keep or --older-than, the command deletes only earlier releases of a view, never the
current one.

example: store retire --cvmfs sw.example.org/week0 --keep 3 --older-than 7d
"""

import argparse

from store.base.units import count_text, parse_duration, size_text
from store.commands._common_flags import add_path, add_switch, positive
from store.commands._output import report
from store.commands._publish_destination_flags import add_area, destination_of
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a view, or a package that was published without a view",
    )
    add_area(parser, "--from")
    parser.add_argument(
        "--keep", type=positive, metavar="N", help="keep the newest N releases of each view"
    )
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        help="delete only releases that were replaced at least this long ago, such as 7d",
    )
    add_switch(parser, "--all", "retire everything that the area holds")
    add_path(
        parser,
        "--used-by",
        "DIR",
        "keep what this other area uses; DIR may also be a directory of areas",
        action="append",
        default=[],
    )
    add_path(
        parser,
        "--forget",
        "DIR",
        "stop asking what this other area uses, because it no longer exists",
        action="append",
        default=[],
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store retire`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.publish.retire import Selection, retire

    age = None if args.older_than is None else parse_duration(args.older_than)
    selection = Selection(args.names, args.keep, age, args.all)
    done = retire(destination_of(context, args), selection, args.used_by, args.forget, args.dry_run)
    end, remove = ("would retire", "would remove") if args.dry_run else ("retired", "removed")
    lines = [f"{end} {release.label}" for release in done.releases]
    lines += [f"{remove} {done.area}/{path}" for path in done.paths]
    counts = f"{count_text(len(done.paths), 'package')}, {count_text(done.files, 'file')}"
    lines.append(f"{remove} {counts}, {size_text(done.size)}")
    return report(args, done, lines)
