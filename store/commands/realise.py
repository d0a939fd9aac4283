"""Find, pull or build the store path of each package, and print each on its own line.

example: store realise py3-torch-rocm --set py3-torch-rocm.targets=gfx90a,gfx942
"""

import argparse

from store.build.options import Cluster
from store.commands._common_flags import (
    add_building,
    add_names,
    add_path,
    add_switch,
    request_of,
)
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.realise.realise import realise

_TLS_FLAGS = {
    "--tls-ca-file": "the certificate of the authority that signed the scheduler's certificate",
    "--tls-cert": "this client's certificate",
    "--tls-key": "the secret key of this client's certificate",
}


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_switch(
        parser,
        "--resume",
        (
            "continue a failed build; the result is touched if the script runs again or you "
            "have edited `$out`"
        ),
    )
    add_switch(parser, "--clean", "build touched store paths again from the start")
    add_switch(parser, "--dry-run", "only say what would be built, pulled or kept, and why")
    group = parser.add_argument_group("building on a Dask cluster")
    group.add_argument(
        "--cluster",
        metavar="ADDRESS",
        help="build on the Dask cluster at tls://HOST:PORT; tcp:// is allowed only on loopback",
    )
    for flag, text in _TLS_FLAGS.items():
        add_path(group, flag, "FILE", text, default="")


def check_flags(args: argparse.Namespace) -> None:
    if args.dry_run:
        refuse_unused(args, ["--clean", "--resume"], "with --dry-run")
    if args.clean:
        refuse_unused(
            args, ["--resume"], "with --clean, which builds from the start", "keep one of them"
        )
    if not args.cluster:
        refuse_unused(args, list(_TLS_FLAGS), "without --cluster", "add --cluster tls://HOST:PORT")


def run(context: Context, args: argparse.Namespace) -> int:
    if args.dry_run:
        from store.explain.dry_run import forecast

        plans = forecast(context, request_of(args))
        return report(args, plans, (f"{p.action:6} {p.path} ({p.why})" for p in plans))
    cluster = args.cluster and Cluster(args.cluster, args.tls_ca_file, args.tls_cert, args.tls_key)
    request = request_of(args)
    is_stack = context.catalogue.project.is_named_by(request.names)
    paths = realise(
        context, request, resume=args.resume, clean=args.clean, cluster=cluster, together=is_stack
    )
    rows = [{"name": path.name, "path": path.location} for path in paths]
    return report(args, rows, (path.location for path in paths))
