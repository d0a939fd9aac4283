"""Free disk space in the store, the download cache and the compile cache.

The command always keeps the roots, what running commands use, and the closures of both. If you
give no limit, the command removes what has not been used for 30 days, except store paths that
took 10 minutes or more to build. If you name packages, the command removes only those packages,
or says what still needs them.

example: store gc --max-size 50G --dry-run
"""

import argparse
from collections import Counter

from store.base.units import count_text, parse_duration, parse_size, size_text
from store.commands._common_flags import add_names, add_switch, request_of
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.gc.choose_garbage import Limits, Removal
from store.gc.collect import PARTS, collect, remove_paths
from store.objects.store_path_syntax import RESCUED

_WORDS = {
    "download": "downloaded file",
    "compile": "compile cache",
    "old-compile": "old compile cache file",
    "failed-build": "failed build",
}
_KEPT = {"audits": "audit result"}


def arguments(parser: argparse.ArgumentParser) -> None:
    add_names(parser, "*")
    parser.add_argument(
        "--older-than",
        metavar="AGE",
        help="remove what has not been used for this long, such as 7d or 0s",
    )
    parser.add_argument(
        "--max-size",
        metavar="SIZE",
        help="remove the least recently used things until this size is left, such as 50G",
    )
    parser.add_argument(
        "--only",
        action="append",
        choices=PARTS,
        help="free space only in the store, the download cache or the compile cache",
    )
    add_switch(parser, "--dry-run", "only say what would be removed")


def check_flags(args: argparse.Namespace) -> None:
    if args.names:
        refuse_unused(args, ["--older-than", "--max-size", "--only"], "on named paths")
    else:
        refuse_unused(args, ["--platform", "--set"], "on `store gc` without a name")


def run(context: Context, args: argparse.Namespace) -> int:
    limits = Limits(
        None if args.older_than is None else parse_duration(args.older_than),
        None if args.max_size is None else parse_size(args.max_size),
    )
    if args.names:
        result = remove_paths(context, request_of(args), args.dry_run)
    else:
        result = collect(context, limits, args.only or PARTS, args.dry_run)
    remove, free = ("would remove", "would free") if args.dry_run else ("removed", "freed")
    lines = [f"{remove} {r.path}" for r in result.removed if r.kind == "path"]
    lines += [f"kept {path}, which was costly to build" for path in result.spared]
    rescued = f"{context.store.root}/{RESCUED}"
    lines += [f"kept {p}: {why}" for p, why in result.kept.items() if not p.startswith(rescued)]
    if count := sum(path.startswith(rescued) for path in result.kept):
        lines.append(f"kept {count_text(count, 'rescued tree')} in {rescued}, for you to delete")
    counts = Counter(_word(r) for r in result.removed if r.kind != "path")
    lines += [f"{remove} {count_text(n, word)}" for word, n in counts.items()]
    lines.append(f"{free} {size_text(result.freed)}, leaving {size_text(result.left)}")
    if limits == Limits() and not (result.removed or result.spared):
        context.reporter.event("gc", "nothing is 30 days old; see --older-than and --max-size")
    return report(args, result, lines)


def _word(removal: Removal) -> str:
    kept = removal.kind == "failed-build" and _KEPT.get(removal.path.split("/")[-2])
    return kept or _WORDS.get(removal.kind, removal.kind)
