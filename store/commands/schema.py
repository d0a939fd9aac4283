"""Print the JSON Schema of recipes, for editors and linters.

example: store schema > recipes/recipe.schema.json
"""

import argparse
import json

from derivations.recipes.schema.json_schema import recipe_schema
from store.commands._output import report
from store.commands._refuse_pointless_flags import refuse_unused
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add no flags, as `store schema` has none of its own."""


def check_flags(args: argparse.Namespace) -> None:
    refuse_unused(args, ["--platform"], "on `store schema`")


def run(context: Context, args: argparse.Namespace) -> int:
    schema = recipe_schema()
    return report(args, schema, [json.dumps(schema, indent=2)])
