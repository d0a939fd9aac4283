"""Copy packages and their closures from a cache into the store, and print their store paths.

The command builds nothing.

example: store pull py3-torch-rocm --from https://builds.example.org/cache --trust group.key.pub
"""

import argparse

from store.base.units import size_text
from store.commands._common_flags import add_list, add_names, add_trust, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_list(
        parser,
        "--from",
        "URL",
        "a cache; several are tried in order (default: the setting `pull-from`)",
        "urls",
    )
    add_trust(parser)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.pull_packages import pull

    done = pull(context, request_of(args), args.urls, args.trust)
    counts = f"{len(done.moved)} paths received in {size_text(done.bytes_received)}"
    context.reporter.event("pull", f"{counts}; {len(done.present)} were here")
    return report(args, done, done.paths)
