"""Switch a published view, or a name in a cache, back to an earlier release, and print its id.

It needs no recipes and builds nothing. A second rollback goes further back.

example: store rollback main --cvmfs sw.example.org/week0
"""

import argparse

from store.commands._common_flags import add_list, add_option, add_release_name, release_name
from store.commands._output import report
from store.commands._publish_destination_flags import add_area, destination_of
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.publish.destination import Destination


def arguments(parser: argparse.ArgumentParser) -> None:
    add_release_name(parser)
    add_area(parser, "--from", or_cache=True)
    add_option(parser, "--to", "ID", "a release that `store history` shows (default: the previous)")
    add_option(parser, "--key", "FILE", "for a cache, the secret key (or signing-key)")
    add_list(parser, "--trust", "FILE.pub", "for a cache, a public key to accept (or trusted-keys)")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.history.by_place import is_area, rollback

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
