"""Make store paths exist, and print each on its own line.

example: store realise py3-torch-rocm --set py3-torch-rocm.targets=gfx90a,gfx942
"""

import argparse

from store import api
from store.commands._common_flags import (
    add_building,
    add_cluster,
    add_names,
    add_switch,
    request_of,
)
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_switch(parser, "--resume", "continue a failed build; edits mark the result as touched")
    add_switch(parser, "--clean", "build again what is marked as touched by hand")
    add_switch(parser, "--dry-run", "only say what would happen, and why")
    add_cluster(parser)


def run(context: api.Context, args: argparse.Namespace) -> int:
    if args.dry_run:
        plans = api.forecast(context, request_of(args))
        return report(args, plans, (f"{p.action:6} {p.path} ({p.why})" for p in plans))
    cluster = args.cluster and api.Cluster(
        args.cluster, args.tls_ca_file, args.tls_cert, args.tls_key
    )
    request = request_of(args)
    is_stack = context.catalogue.project.is_named_by(request.names)
    paths = api.realise(
        context, request, resume=args.resume, clean=args.clean, cluster=cluster, together=is_stack
    )
    rows = [{"name": path.name, "path": path.location} for path in paths]
    return report(args, rows, (path.location for path in paths))
