"""What planning knows of Debian packages. The defaults describe them."""

from derivations.recipes.registries.rules import Rules

RULES = Rules()
