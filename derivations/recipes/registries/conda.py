"""What planning knows of conda-forge."""

from derivations.recipes.registries.rules import Rules

RULES = Rules(links_closure_in=True)
