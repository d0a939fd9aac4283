"""What planning knows of each registry. Each registry has a module here, under its own name."""

import functools
import importlib

from derivations.recipes.registries.rules import Rules


@functools.cache
def rules_of(registry: str) -> Rules:
    """Return the rules of a registry that the schema names."""
    rules: Rules = importlib.import_module(f"{__name__}.{registry}").RULES
    return rules
