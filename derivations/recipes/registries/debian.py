"""What planning knows of Debian."""

from derivations.recipes.registries.rules import Rules

RULES = Rules()
