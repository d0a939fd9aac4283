"""Check packages against security advisories in OSV's format, and against a licence policy.

A NAME may also be an export, an area, a published view or a cache. The exit code is 1 if an
advisory applies or a licence is not allowed. The last line counts the packages that could not
be matched with the advisories.

example: store scan py3-torch --advisories pypi.zip --advisories git.zip
"""

import argparse
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from store.base.units import count_text, first_few
from store.commands._common_flags import add_list, add_names, add_switch, add_trust, request_of
from store.commands._output import report
from store.context import Context

if TYPE_CHECKING:
    from store.scan.scan import Flagged, ScannedPackage, ScanResult


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser)
    add_list(
        parser,
        "--advisories",
        "DIR_OR_URL",
        "a directory, an archive, a file or an address that holds advisories",
    )
    add_trust(parser)
    add_switch(parser, "--strict", "exit with 3 if a package could not be matched")


def run(context: Context, args: argparse.Namespace) -> int:
    from store.scan.scan import scan

    done = scan(context, request_of(args), args.advisories, args.trust)
    report(args, done, _lines(done))
    return 1 if done.findings else 3 if args.strict and done.unmatched else 0


def _lines(done: "ScanResult") -> Iterator[str]:
    for package in done.unmatched:
        yield f"unmatched  {_named(package)}: {package.reason}"
    for finding in done.accepted:
        yield f"accepted   {_named(finding)}: {finding.ids[0]}: {finding.accepted}"
    for finding in done.findings:
        yield from _finding(finding)
    yield (
        f"{count_text(len(done.findings), 'finding')} and {len(done.accepted)} accepted "
        f"in {count_text(done.packages, 'package')}; {len(done.unmatched)} could not be matched"
    )


def _finding(finding: "Flagged") -> Iterator[str]:
    yield f"{finding.kind:10} {_named(finding)}: {first_few(finding.ids, 3)}"
    details = [textwrap.shorten(finding.summary, 100, placeholder=" ...")]
    if finding.only_in:
        releases = first_few(finding.only_in, 3)
        details.append(f"only in earlier releases, which `store retire` deletes: {releases}")
    elif finding.fixed:
        details.append(f"fixed in {finding.fixed}: {finding.command}")
        if finding.replace:
            details.append(f"or, with no rebuild, under [replace] in store.toml: {finding.replace}")
            if finding.before_replace:
                details.append(f"that line needs both versions: {finding.before_replace}")
    elif finding.kind == "advisory":
        details.append("no fix is known")
    yield from (f"{'':10} {line}" for line in details if line)


def _named(package: "ScannedPackage") -> str:
    return " > ".join([*package.chain, f"{package.package} {package.version}".rstrip()])
