"""The rules for Debian packages that are needed to plan builds. They are the defaults."""

from derivations.recipes.registries.rules import Rules

RULES = Rules()
