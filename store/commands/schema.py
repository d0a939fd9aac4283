"""Print the JSON Schema of recipes, for editors and linters.

example: store schema > recipes/recipe.schema.json
"""

import argparse
import json

from derivations.schema import recipe_schema
from store.commands._output import report
from store.context import Context


def arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(context: Context, args: argparse.Namespace) -> int:
    schema = recipe_schema()
    return report(args, schema, [json.dumps(schema, indent=2)])
