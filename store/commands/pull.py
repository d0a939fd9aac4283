"""Take paths and their run-time closures from a cache, and print each. Builds nothing.

example: store pull py3-torch-rocm --from https://builds.example.org/cache --trust group.key.pub
"""

import argparse

from store.base.units import size_text
from store.commands._common_flags import add_list, add_names, request_of
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_list(parser, "--from", "URL", "a cache; tried in order (or pull-from)", "urls")
    add_list(parser, "--trust", "FILE.pub", "a public key to accept (or trusted-keys)")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.pull_packages import pull

    done = pull(context, request_of(args), args.urls, args.trust)
    counts = f"{len(done.moved)} paths received in {size_text(done.bytes_received)}"
    context.reporter.event("pull", f"{counts}; {len(done.present)} were here")
    return report(args, done, done.paths)
