"""Print the JSON Schema of recipes, for editors and linters.

example: store schema > recipes/recipe.schema.json
"""

import argparse
import json

from store import api
from store.commands._output import report


def arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(context: api.Context, args: argparse.Namespace) -> int:
    schema = api.schema()
    return report(args, schema, [json.dumps(schema, indent=2)])
