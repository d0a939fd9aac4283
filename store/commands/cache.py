"""Look after a signed cache: list, verify, prune or copy it.

  list URL [NAME...]      its paths, or the revisions of these names
  verify URL [NAME...]    reads everything back; exits with 1 if there is damage
  prune URL [NAME...]     keeps the closures of these, of each name's last push, and of what is
                          recent: by default, what was pushed in the last 30 days
  copy FROM TO [NAME...]  with all signatures; --key adds one, and FROM may be TO

example: store cache prune s3://builds/cache --keep 5 --trust group.key.pub --dry-run
"""

import argparse
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from derivations.errors import InputError
from store.base.units import count_text, parse_duration, size_text
from store.commands._common_flags import add_list, add_option, add_switch, positive
from store.commands._output import report, table
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context

if TYPE_CHECKING:
    from store.cache.upkeep.inventory import Problem


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "verify", "prune", "copy"))
    parser.add_argument("url", metavar="URL", help="file://, s3://, or for reading http(s)://")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help="NAME or NAME@VERSION as pushed, or a store path"
    )
    parser.set_defaults(many_names=True)
    add_list(parser, "--trust", "FILE.pub", "a public key to accept (or trusted-keys)")
    parser.add_argument("--keep", type=positive, metavar="N", help="the last N of each name stay")
    parser.add_argument("--older-than", metavar="AGE", help="what was pushed since stays: 90d")
    add_list(parser, "--drop", "NAME", "keep no push of this package")
    add_switch(parser, "--dry-run", "only say what a prune would remove")
    add_option(parser, "--key", "FILE", "a secret key to sign a copy with")


def check_flags(args: argparse.Namespace) -> None:
    where = f"on `store cache {args.action}`"
    refuse_unused(args, ["--platform"], where)
    if args.action != "prune":
        refuse_unused(args, ["--keep", "--older-than", "--drop", "--dry-run"], where)
    if args.action != "copy":
        refuse_unused(args, ["--key"], where)
    elif not args.names:
        raise InputError("usage", "a copy needs two caches", "write `store cache copy FROM TO`")


def run(context: Context, args: argparse.Namespace) -> int:
    actions = {"list": _list, "verify": _verify, "prune": _prune, "copy": _copy}
    return actions[args.action](context, args)


def _list(context: Context, args: argparse.Namespace) -> int:
    from store.cache.upkeep.list_and_verify import list_cache

    found = list_cache(context, args.url, args.names, args.trust)
    rows = [
        (
            time.strftime("%Y-%m-%d %H:%M", time.localtime(row.pushed)),
            row.path,
            size_text(row.size),
            " ".join(signer[:8] for signer in row.signers) + (" (trusted)" if row.trusted else ""),
            " ".join([*row.names, *(f"{k[:8]}:{outcome}" for k, outcome in row.verdicts.items())]),
        )
        for row in found
    ]
    return report(args, found, table(rows))


def _verify(context: Context, args: argparse.Namespace) -> int:
    from store.cache.upkeep.list_and_verify import verify_cache

    done = verify_cache(context, args.url, args.names, args.trust)
    state = count_text(len(done.problems), "problem") if done.problems else "intact"
    counts = f"{count_text(done.paths, 'path')} and {count_text(done.sources, 'source')}"
    return _report(args, done, done.problems, [f"{counts}: {state}"])


def _prune(context: Context, args: argparse.Namespace) -> int:
    from store.cache.upkeep.prune import Retention, prune

    age = None if args.older_than is None else parse_duration(args.older_than)
    retention = Retention(args.names, args.keep, age, args.drop)
    done = prune(context, args.url, retention, args.trust, args.dry_run)
    remove, free = ("would remove", "would free about") if args.dry_run else ("removed", "freed")
    lines = [f"{remove} {path}" for path in done.removed]
    if done.sources:
        lines.append(f"{remove} {count_text(done.sources, 'source')}")
    left = f"{size_text(done.left)} in {count_text(len(done.kept), 'path')}"
    return _report(
        args, done, done.problems, [*lines, f"{free} {size_text(done.freed)}, leaving {left}"]
    )


def _copy(context: Context, args: argparse.Namespace) -> int:
    from store.cache.upkeep.copy import copy

    done = copy(context, args.url, args.names[0], args.names[1:], args.trust, args.key)
    counts = f"{count_text(len(done.copied), 'path')} copied in {size_text(done.bytes_sent)}"
    context.reporter.event("copy", f"{counts}; {len(done.present)} were there")
    return _report(args, done, done.problems, done.copied)


def _report(
    args: argparse.Namespace, result: object, problems: Sequence["Problem"], lines: Sequence[str]
) -> int:
    told = [f"{problem.object}: {problem.message}" for problem in problems]
    hints = dict.fromkeys(f"hint: {problem.hint}" for problem in problems)
    report(args, result, [*told, *hints, *lines])
    return 1 if problems else 0
