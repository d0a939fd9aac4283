"""List the recipes, and the paths that the store holds.

example: store list --paths 'roc*'
"""

import argparse

from store import api
from store.base.units import size_text
from store.commands._output import report, table


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", nargs="?", default="*", help="only names that match this")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--paths", action="store_true", help="only the store's paths")
    only.add_argument("--catalogue", action="store_true", help="only the recipes")


def run(context: api.Context, args: argparse.Namespace) -> int:
    recipes = [] if args.paths else api.list_recipes(context, args.pattern, args.platform)
    paths = [] if args.catalogue else api.list_paths(context, args.pattern, args.platform)
    if args.platform and not paths:
        # Raises for a misspelt name. A stored path's platform may have left the catalogue.
        context.catalogue.platform(args.platform)
    lines = table(
        [
            (
                r.name,
                r.version + " (default)" * r.default,
                r.platform or "any platform",
                r.description + (r.not_run and f" [not run: {r.not_run}]"),
            )
            for r in recipes
        ]
    )
    lines += [""] * bool(recipes and paths)
    lines += table([(p.path, size_text(p.size), p.method) for p in paths])
    return report(args, {"recipes": recipes, "paths": paths}, lines)
