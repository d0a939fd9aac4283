"""Build packages again, compare the results, and name the likely cause of each difference.

The exit code is 0 for a match, 1 for a mismatch, and 3 if the audit could not decide.

example: store audit py3-torch-rocm --against /cvmfs/sw.example.org/week0 --html audit.html
"""

import argparse
import os
import shlex
import time
from functools import partial

from derivations.errors import InputError
from derivations.url_parsing import redacted
from store import __version__
from store.build.options import VARIATIONS
from store.commands._common_flags import (
    add_building,
    add_list,
    add_names,
    add_option,
    add_path,
    add_switch,
    add_trust,
    request_of,
)
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    # A store path's recipe is planned again, with the options that the path was built with.
    add_names(parser, used_on_paths=["--set"])
    add_building(parser)
    add_option(
        parser,
        "--against",
        "PLACE",
        "compare with this cache, export, area, other store or provenance file",
    )
    add_path(parser, "--html", "FILE", "also write the report as one HTML page")
    add_option(
        parser,
        "--auditor",
        "NAME",
        "the auditor's name on the HTML page (default: your login name)",
    )
    add_path(parser, "--junit", "FILE", "also write the report as JUnit XML, for a CI server")
    add_option(parser, "--to", "URL", "the cache for --sign (default: the setting `push-to`)")
    add_option(
        parser, "--key", "FILE", "the signing key for --sign (default: the setting `signing-key`)"
    )
    add_trust(parser)
    add_list(
        parser,
        "--same",
        "WHAT",
        f"keep these as in the first build: all, or some of {', '.join(VARIATIONS)}",
    )
    add_switch(parser, "--closure", "also audit the run-time dependencies")
    add_switch(
        parser, "--build-requires", "also audit the run-time and the build-time dependencies"
    )
    add_switch(parser, "--deep", "run diffoscope on the files that differ")
    add_switch(parser, "--sign", "sign each verdict, and push it to a cache")


def check_flags(args: argparse.Namespace) -> None:
    if not args.against:
        refuse_unused(
            args, ["--trust"], "without --against", "add --against with the cache's address"
        )
    if not args.html:
        refuse_unused(args, ["--auditor"], "without --html", "add --html FILE")
    if args.html == args.junit:
        refuse_unused(args, ["--html"], "when --junit names the same file", "name two files")
    if (args.to or args.key) and not args.sign:
        raise InputError("usage", "--to and --key are for signing verdicts", "add --sign")
    for file in filter(None, (args.html, args.junit)):
        if os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK):
            raise InputError("usage", f"cannot write {file}", "name a file in a directory of yours")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.audit.audit import AuditOptions, audit
    from store.audit.html_report import page
    from store.audit.results import EXIT_CODES
    from store.audit.text_reports import junit, text_lines

    options = AuditOptions(**{f: getattr(args, f) for f in AuditOptions.__struct_fields__})
    result = audit(context, request_of(args), options)
    for file, write in (
        (args.html, partial(page, facts=_facts(context, args))),
        (args.junit, junit),
    ):
        if file:
            with open(file, "wb") as stream:
                stream.write(write(result))
    report(args, result, text_lines(result))
    return EXIT_CODES[result.verdict]


def _facts(context: Context, args: argparse.Namespace) -> dict[str, str]:
    import getpass

    try:
        auditor = args.auditor or getpass.getuser()
    except (KeyError, OSError):
        auditor = f"user {os.getuid()}"
    system = os.uname()
    facts = {
        "Date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        "Auditor": auditor,
        "Project": context.catalogue.project.title,
        "Compared with": redacted(args.against) or "the auditor's own copies",
        "Command": shlex.join(["store", *map(redacted, args.typed)]),
        "Release": f"store {__version__}",
        "System": f"{system.sysname} {system.release} on {system.machine}",
    }
    return {title: text for title, text in facts.items() if text}
