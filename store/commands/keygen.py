"""Write a new signing key to FILE, and its public key to FILE.pub.

example: store keygen ~/.config/store/group.key
"""

import argparse

from store.commands._common_flags import add_path
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser, "file", "FILE", "the file for the signing key, which you must keep secret")


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store keygen`")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.cache.format.signing_keys import generate_key

    id, public = generate_key(args.file), f"{args.file}.pub"
    context.reporter.event(args.file, f"key {id}; keep it secret, and hand out the .pub file")
    return report(args, {"id": id, "key": args.file, "public": public}, [public])
