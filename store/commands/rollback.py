"""Switch a published view or a pushed name back to an earlier release, and print that release's id.

The command needs no recipes and builds nothing. A second rollback goes one release further
back.

example: store rollback main --cvmfs sw.example.org/week0
"""

import argparse

from store.commands._common_flags import (
    add_option,
    add_release_name,
    add_trust,
    release_name,
)
from store.commands._output import report
from store.commands._publish_destination_flags import add_area, destination_of
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.publish.destination import Destination


def arguments(parser: argparse.ArgumentParser) -> None:
    add_release_name(parser)
    add_area(parser, "--from", or_cache=True)
    add_option(
        parser,
        "--to",
        "ID",
        "the release to switch to, as `store history` shows it (default: the previous one)",
    )
    add_option(
        parser, "--key", "FILE", "for a cache, the signing key (default: the setting `signing-key`)"
    )
    add_trust(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.history.dispatch_to_area_or_cache import is_area, rollback

    name = release_name(context, args)
    place: Destination | str = args.directory
    if args.cvmfs or is_area(args.directory):
        refuse_unused(args, ["--key", "--trust", "--platform"], "on an area")
        place = destination_of(context, args)
    else:
        refuse_unused(args, ["--prefix", "--tag", "--wait"], "on a cache")
    done = rollback(
        context,
        name,
        place,
        args.to,
        key=args.key,
        trust=args.trust,
        platform=args.platform,
        dry_run=args.dry_run,
    )
    text = f"{'would be' if args.dry_run else 'is now'} release {done.release.label}"
    if done.withdrawn:
        text += f", in place of {', '.join(release.label for release in done.withdrawn)}"
    context.reporter.event(name, text)
    return report(args, done, [done.release.label])
