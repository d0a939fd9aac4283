"""Build again under another root, compare, and name the likely cause of each difference.

Exits with 0 for a match, 1 for a mismatch, and 3 if it could not decide.

example: store audit py3-torch-rocm --against /cvmfs/sw.example.org/week0 --html audit.html
"""

import argparse
import os

from derivations.errors import InputError
from store import api
from store.build.options import VARIATIONS
from store.commands._common_flags import (
    add_building,
    add_list,
    add_names,
    add_option,
    add_switch,
    request_of,
)
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_building(parser)
    add_option(parser, "--against", "PLACE", "a cache's URL, a tree or a provenance file")
    add_option(parser, "--html", "FILE", "also write the report as one page")
    add_option(parser, "--junit", "FILE", "also write the report for a CI server")
    add_option(parser, "--to", "URL", "the cache for --sign (or push-to)")
    add_option(parser, "--key", "FILE", "the secret key for --sign (or signing-key)")
    add_list(parser, "--trust", "FILE.pub", "a public key to accept (or trusted-keys)")
    add_list(
        parser, "--same", "WHAT", f"do not vary these: all, or some of {', '.join(VARIATIONS)}"
    )
    add_switch(parser, "--closure", "audit the run-time dependencies too")
    add_switch(parser, "--build-requires", "audit all dependencies, of any kind")
    add_switch(parser, "--deep", "run diffoscope on the files that differ")
    add_switch(parser, "--sign", "sign each verdict and push it")


def run(context: api.Context, args: argparse.Namespace) -> int:
    from store.audit.html_report import page
    from store.audit.reports import junit, text_lines
    from store.audit.results import EXIT_CODES

    if (args.to or args.key) and not args.sign:
        raise InputError("usage", "--to and --key are for signing verdicts", "add --sign")
    for file in filter(None, (args.html, args.junit)):
        if os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK):
            raise InputError("usage", f"cannot write {file}", "name a file in a directory of yours")
    options = api.AuditOptions(**{f: getattr(args, f) for f in api.AuditOptions.__struct_fields__})
    result = api.audit(context, request_of(args), options)
    for file, write in ((args.html, page), (args.junit, junit)):
        if file:
            with open(file, "wb") as stream:
                stream.write(write(result))
    report(args, result, text_lines(result))
    return EXIT_CODES[result.verdict]
