"""Compare the packages, files and sizes of two store paths, exports, areas or projects.

The command shows what has changed from OLD to NAME. Without NAME, it compares OLD with the
project's packages. --set applies to NAME or to the project's packages, and never to OLD.

example: store diff /cvmfs/sw.example.org/week0 /cvmfs/sw.example.org/pr1234
"""

import argparse
from collections.abc import Iterator

from store.base.escape_text import printable
from store.base.units import growth_text, size_text
from store.commands._common_flags import add_names, add_switch
from store.commands._output import report
from store.context import Context
from store.explain.diff import Diff, PackageChange, diff
from store.explain.rebuild_messages import change_lines
from store.realise.resolve_names import Request

_SHOWN = 10


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old",
        metavar="OLD",
        help="a package, a store path, an export, an area, a view or a project's directory",
    )
    add_names(parser, used_on_paths=["--platform"])
    add_switch(parser, "--closure", "also compare the run-time dependencies")
    add_switch(parser, "--files", "list every file that differs")


def run(context: Context, args: argparse.Namespace) -> int:
    request = Request([args.old, *args.names], args.platform, args.set)
    result = diff(context, request, args.closure)
    return report(args, result, _lines(result, args.files))


def _lines(result: Diff, all_files: bool) -> Iterator[str]:
    for package in result.packages:
        yield _heading(package)
        for change in package.changes:
            yield from (f"  {line}" for line in change_lines(change))
        files = sorted(package.files, key=lambda file: -abs(file.new_size - file.old_size))
        for file in package.files if all_files else files[:_SHOWN]:
            growth = growth_text(file.old_size, file.new_size)
            yield f"  {file.state:7} {printable(file.file)} ({growth})"
        if not all_files and len(files) > _SHOWN:
            yield f"  and {len(files) - _SHOWN} more; --files lists all"
    old, new = result.old, result.new
    if not result.packages:
        yield "no differences"
    yield (
        f"packages {old.packages} -> {new.packages}, files {old.files} -> {new.files}, "
        f"size {size_text(old.size)} -> {size_text(new.size)} ({growth_text(old.size, new.size)})"
    )


def _heading(package: PackageChange) -> str:
    sides = [side for side in (package.old, package.new) if side]
    versions = " -> ".join(dict.fromkeys(side.version for side in sides))
    if package.state == "moved":
        return f"moved {package.name} {versions}: another id, the same content"
    files = " -> ".join(str(side.files) for side in sides)
    sizes = " -> ".join(size_text(side.size) for side in sides)
    return f"{package.state} {package.name} {versions}: files {files}, size {sizes}"
