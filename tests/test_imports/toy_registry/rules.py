"""Becomes derivations/recipes/registries/toy.py."""

from derivations.recipes.registries.rules import Rules

RULES = Rules()
