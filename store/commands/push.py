"""Sign realised packages, send them with their closures to a cache, and print their store paths.

example: store push py3-torch-rocm --to s3://builds/cache --key group.key --sources
"""

import argparse

from store.base.units import size_text
from store.commands._common_flags import add_names, add_option, add_switch, request_of
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_without_recipe
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_option(
        parser,
        "--to",
        "URL",
        "the cache: a directory, or a file:// or s3:// address (default: the setting `push-to`)",
    )
    add_option(parser, "--key", "FILE", "the signing key (default: the setting `signing-key`)")
    add_switch(
        parser,
        "--sources",
        "also send the recipes, sources and downloads that are needed to build them again",
    )
    add_switch(
        parser, "--build-requires", "also send the build-time dependencies that the store has"
    )
    add_switch(parser, "--repair", "read back what the cache has, and send again what is damaged")
    add_switch(
        parser,
        "--replace",
        "overwrite a store path that this signing key has pushed before with other content",
    )


def check_flags(args: argparse.Namespace) -> None:
    refuse_without_recipe(args, ["--sources", "--build-requires"])


def run(context: Context, args: argparse.Namespace) -> int:
    from store.realise.push_packages import push

    done = push(
        context,
        request_of(args),
        args.to,
        args.key,
        sources=args.sources,
        build_requires=args.build_requires,
        repair=args.repair,
        replace=args.replace,
    )
    counts = f"{len(done.moved)} paths and {done.sources} sources sent"
    rest = f"{size_text(done.bytes_sent)}; {len(done.present)} paths were there"
    context.reporter.event("push", f"{counts} in {rest}")
    return report(args, done, done.paths)
