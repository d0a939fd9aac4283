"""Hash the files of the store, of some packages, of an export or of an area, to find damage.

With no NAME, the command verifies the whole store. The exit code is 1 if there is damage or,
with --repair, if some damage is left.

example: store verify /cvmfs/sw.example.org/stack
"""

import argparse
import itertools
from collections.abc import Iterator, Sequence

from store.base.escape_text import printable
from store.base.units import count_text, size_text
from store.commands._common_flags import add_building, add_names, add_switch, request_of
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context
from store.verify.compare_files import Damage
from store.verify.find_damage import Verification, verify

_SHOWN = 20


def arguments(parser: argparse.ArgumentParser) -> None:
    # A store path's recipe is planned again, with the options that the path was built with.
    add_names(parser, "*", used_on_paths=["--set"])
    add_building(parser)
    add_switch(
        parser,
        "--repair",
        "restore damaged files from another copy or a cache, or else by building again",
    )


def check_flags(args: argparse.Namespace) -> None:
    if not args.repair:
        refuse_unused(args, ["--memory", "--keep-going", "--weaken"], "without --repair")
    if not args.names:
        # A repair of the whole store plans recipes again, and so needs their options.
        unused = ["--platform"] if args.repair else ["--set", "--platform"]
        refuse_unused(args, unused, "without a name", "name the packages to verify")


def run(context: Context, args: argparse.Namespace) -> int:
    if args.repair:
        from store.verify.repair import repair

        result = repair(context, request_of(args))
    else:
        result = verify(context, request_of(args))
    for warning in result.warnings:
        context.reporter.warn(warning)
    report(args, result, _lines(result))
    return int(bool(result.damage))


def _lines(result: Verification) -> Iterator[str]:
    yield from _listed("repaired", result.repaired)
    yield from _listed("damaged", result.damage)
    count = len(result.damage)
    state = count_text(count, "problem") if count else "intact"
    yield f"{result.paths} paths, {result.files} files, {size_text(result.size)}: {state}"


def _listed(title: str, damage: Sequence[Damage]) -> Iterator[str]:
    for path, group in itertools.groupby(damage, lambda found: found.path):
        rows = list(group)
        yield f"{title}: {path}"
        for row in rows[:_SHOWN]:
            text = ": ".join(filter(None, (row.file, row.detail)))
            yield f"  {row.problem:10} {printable(text)}"
        if len(rows) > _SHOWN:
            yield f"  and {len(rows) - _SHOWN} more; --json lists all"
