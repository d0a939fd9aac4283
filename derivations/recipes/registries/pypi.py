"""What planning knows of PyPI."""

from derivations.recipes.registries.rules import Rules

RULES = Rules()
