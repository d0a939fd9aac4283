"""Copy packages and their closures into an area, and print where users find them.

The area is a directory or a part of a CVMFS repository. A store path that a reference area
already holds is not copied: the new area has symbolic links to it.

example: store publish py3-torch --cvmfs sw.example.org/week0 --view torch --build-requires
"""

import argparse
from collections.abc import Sequence

from store.base.units import count_text, growth_text, size_text
from store.commands._common_flags import (
    add_building,
    add_list,
    add_names,
    add_option,
    add_switch,
    add_trust,
    request_of,
)
from store.commands._output import report, table
from store.commands._publish_destination_flags import add_area, destination_of
from store.commands._refuse_pointless_flags import refuse_unused, refuse_without_recipe
from store.context import Context
from store.publish.report import PublishedPackage


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_area(parser, "--to")
    add_list(
        parser, "--from", "URL", "take the packages from this cache, and build nothing", "urls"
    )
    add_trust(parser)
    add_option(
        parser, "--view", "NAME", "make the view `views/NAME` of the area show these packages"
    )
    add_switch(
        parser,
        "--build-requires",
        "also publish the build-time dependencies that the store or the cache has",
    )


def check_flags(args: argparse.Namespace) -> None:
    if args.urls:
        building = ["--set", "--memory", "--keep-going", "--weaken"]
        refuse_unused(args, building, "with --from, which reads no recipe and builds nothing")
        return
    refuse_unused(args, ["--trust"], "without --from", "add --from with the cache's address")
    refuse_without_recipe(args, ["--build-requires"])


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.publish_packages import publish

    done = publish(
        context,
        request_of(args),
        destination_of(context, args),
        args.view,
        build_requires=args.build_requires,
        dry_run=args.dry_run,
        urls=args.urls,
        trust=args.trust,
    )
    if args.dry_run:
        return report(args, done, [*table(list(map(_row, done.packages))), *_totals(done.packages)])
    context.reporter.event("publish", "; ".join(_totals(done.packages)))
    if not done.changed:
        context.reporter.event("publish", "nothing had to change")
    return report(args, done, [*done.paths, *filter(None, [done.view])])


def _row(package: PublishedPackage) -> list[str]:
    row = [
        package.state,
        package.path,
        count_text(package.files, "file"),
        size_text(package.size),
        "",
    ]
    if before := package.before:
        files, size = f"{package.files - before.files:+}", growth_text(before.size, package.size)
        row[-1] = f"{files} files, {size} against {before.path.rpartition('/')[2]}"
    return row


def _totals(packages: Sequence[PublishedPackage]) -> list[str]:
    groups = {s: [p for p in packages if p.state == s] for s in ("new", "present", "baseline")}
    return [
        f"{state}: {count_text(len(group), 'package')}, "
        f"{count_text(sum(p.files for p in group), 'file')}, "
        + size_text(sum(p.size for p in group))
        for state, group in groups.items()
        if group or state == "new"
    ]
