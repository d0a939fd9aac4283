"""Build again under another root, compare, and name the likely cause of each difference.

Exits with 0 for a match, 1 for a mismatch, and 3 if it could not decide.

example: store audit py3-torch-rocm --against /cvmfs/sw.example.org/week0 --html audit.html
"""

import argparse
import os

from derivations.errors import InputError
from store import api
from store.commands._flags import add_building, add_names, request_of
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    for flag, value, text in (
        ("--against", "PLACE", "a cache's URL, a tree's folder or a file of provenance"),
        ("--html", "FILE", "also write the report as one page"),
        ("--junit", "FILE", "also write the report for a CI server"),
        ("--to", "URL", "the cache for --sign (or push-to)"),
        ("--key", "FILE", "the secret key for --sign (or signing-key)"),
    ):
        parser.add_argument(flag, default="", metavar=value, help=text)
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="FILE.pub",
        help="a key that has signed the cache's paths (or trusted-keys)",
    )
    for flag, text in (
        ("--closure", "audit the run-time dependencies too"),
        ("--build-requires", "audit all dependencies, of any kind"),
        ("--deep", "run diffoscope on the files that differ"),
        ("--sign", "sign each verdict and push it"),
    ):
        parser.add_argument(flag, action="store_true", help=text)


def run(context: api.Context, args: argparse.Namespace) -> int:
    from store.audit.page import page
    from store.audit.reports import junit, text_lines
    from store.audit.results import EXIT_CODES

    if (args.to or args.key) and not args.sign:
        raise InputError("usage", "--to and --key are for signing verdicts", "add --sign")
    for file in filter(None, (args.html, args.junit)):
        if os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK):
            raise InputError("usage", f"cannot write {file}", "name a file in a folder of yours")
    options = api.AuditOptions(**{f: getattr(args, f) for f in api.AuditOptions.__struct_fields__})
    result = api.audit(context, request_of(args), options)
    for file, write in ((args.html, page), (args.junit, junit)):
        if file:
            with open(file, "wb") as stream:
                stream.write(write(result))
    report(args, result, text_lines(result))
    return EXIT_CODES[result.verdict]
