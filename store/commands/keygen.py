"""Write a key for signing what you push, and its public half as FILE.pub.

example: store keygen ~/.config/store/group.key
"""

import argparse

from store import api
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="where the secret key goes")


def run(context: api.Context, args: argparse.Namespace) -> int:
    id, public = api.keygen(args.file), f"{args.file}.pub"
    context.reporter.event(args.file, f"key {id}; keep it secret, and hand out the .pub file")
    return report(args, {"id": id, "key": args.file, "public": public}, [public])
