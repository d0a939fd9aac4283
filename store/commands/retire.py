"""Take views or packages out of a published area, with the paths that only they use.

With --keep or --older-than, only versions of a view that a newer one has replaced go.

example: store retire --cvmfs sw.example.org/week0 --keep 3 --older-than 7d
"""

import argparse

from store.base.units import parse_duration, size_text
from store.commands._common_flags import add_path, add_switch, positive
from store.commands._output import report
from store.commands._publish_destination_flags import add_area, destination_of
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="a view, or a package that was published with none"
    )
    parser.set_defaults(many_names=True)
    add_area(parser, "--from")
    parser.add_argument("--keep", type=positive, metavar="N", help="versions to keep of each view")
    parser.add_argument("--older-than", metavar="AGE", help="replaced at least this long ago")
    add_switch(parser, "--all", "retire all that the area holds")
    add_path(
        parser,
        "--used-by",
        "DIR",
        "an area that may use this one, or a directory of them",
        action="append",
        default=[],
    )
    add_path(
        parser, "--forget", "DIR", "a known area that no longer exists", action="append", default=[]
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
    lines.append(f"{remove} {len(done.paths)} packages, {done.files} files, {size_text(done.size)}")
    return report(args, done, lines)
