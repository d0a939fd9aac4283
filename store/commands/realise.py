"""Make store paths exist, and print each on its own line.

example: store realise py3-torch-rocm --set py3-torch-rocm.targets=gfx90a,gfx942
"""

import argparse

from store import api
from store.commands._flags import add_building, add_cluster, add_names, request_of
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    parser.add_argument(
        "--resume",
        action="store_true",
        help="go on in the kept folder of a failed build; a result that may hold edits is marked",
    )
    parser.add_argument(
        "--clean", action="store_true", help="build again what is marked as touched by hand"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="only say what would happen, and why"
    )
    add_cluster(parser)


def run(context: api.Context, args: argparse.Namespace) -> int:
    if args.dry_run:
        plans = api.forecast(context, request_of(args))
        return report(args, plans, (f"{p.action:6} {p.path} ({p.why})" for p in plans))
    cluster = args.cluster and api.Cluster(
        args.cluster, args.tls_ca_file, args.tls_cert, args.tls_key
    )
    request = request_of(args)
    paths = api.realise(context, request, resume=args.resume, clean=args.clean, cluster=cluster)
    rows = [{"name": path.name, "path": path.location} for path in paths]
    return report(args, rows, (path.location for path in paths))
