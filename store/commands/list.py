"""List the recipes, and the store paths that the store holds.

example: store list --paths 'roc*'
"""

import argparse

from store.base.units import size_text
from store.commands._common_flags import add_option, add_switch
from store.commands._output import report, table
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pattern",
        nargs="?",
        metavar="PATTERN",
        default="*",
        help="list only the names that match this shell pattern",
    )
    only = parser.add_mutually_exclusive_group()
    add_switch(only, "--paths", "list only the store paths")
    add_switch(only, "--catalogue", "list only the recipes, both yours and the catalogue's")
    add_switch(only, "--installed", "list the project's packages, with their versions and origins")
    text = "list only the recipes whose name, description or `provides` has all these words"
    add_option(only, "--search", "WORDS", text)


def run(context: Context, args: argparse.Namespace) -> int:
    from store.explain.list_recipes_and_paths import installed_rows, recipe_rows, stored_rows

    if args.installed:
        rows = installed_rows(context, args.pattern, args.platform)
        return report(args, rows, table([(r.name, r.version, r.origin) for r in rows]))
    recipes = [] if args.paths else recipe_rows(context, args.pattern, args.platform, args.search)
    paths = (
        [] if args.catalogue or args.search else stored_rows(context, args.pattern, args.platform)
    )
    if args.platform and not paths:
        # Raises for a misspelt name. A stored path's platform may have left the catalogue.
        context.catalogue.platform(args.platform)
    lines = table(
        [
            (
                r.name,
                f"{r.version} (default)" if r.default else r.version,
                r.platform or "any platform",
                f"{r.description} [not run: {r.not_run}]" if r.not_run else r.description,
            )
            for r in recipes
        ]
    )
    if recipes and paths:
        lines.append("")
    lines += table([(p.path, size_text(p.size), p.method) for p in paths])
    return report(args, {"recipes": recipes, "paths": paths}, lines)
