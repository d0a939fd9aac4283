"""Facts about each package registry that need no network, in a module named after it."""

import functools
import importlib

from derivations.recipes.registries.rules import Rules


@functools.cache
def rules_of(registry: str) -> Rules:
    """Return the naming and version rules of a package registry: conda, debian or pypi."""
    rules: Rules = importlib.import_module(f"{__name__}.{registry}").RULES
    return rules
