"""List, verify, prune or copy a cache.

- `list URL [NAME...]` lists the cache's store paths, or the releases of these names.
- `verify URL [NAME...]` reads and checks the cache's files, and exits with 1 if there is
  damage.
- `prune URL [NAME...]` deletes old releases. `prune` keeps the packages that you name, the last
  release of every pushed name and, by default, all that was pushed in the last 30 days.
- `copy FROM TO [NAME...]` copies store paths with their signatures. FROM and TO may be the same
  cache, to add a signature with --key.

example: store cache prune s3://builds/cache --keep 5 --trust group.key.pub --dry-run
"""

import argparse
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from derivations.errors import InputError
from store.base.units import count_text, parse_duration, size_text
from store.commands._common_flags import add_list, add_option, add_switch, add_trust, positive
from store.commands._output import report, table
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context

if TYPE_CHECKING:
    from store.cache.upkeep.read_all_metadata import Problem


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("list", "verify", "prune", "copy"), help="what to do")
    parser.add_argument(
        "url",
        metavar="URL",
        help="the cache: a directory, or a file://, s3:// or (read-only) http(s):// address",
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="a pushed name, as NAME or NAME@VERSION, or a store path",
    )
    add_trust(parser)
    parser.add_argument(
        "--keep", type=positive, metavar="N", help="prune: keep the last N releases of each name"
    )
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        help="prune: delete only what was pushed longer ago than this, such as 90d",
    )
    add_list(parser, "--drop", "NAME", "prune: delete every release of this package or project")
    add_switch(parser, "--dry-run", "prune: only say what would be deleted")
    add_option(
        parser, "--key", "FILE", "copy: also sign the copied store paths with this signing key"
    )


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
