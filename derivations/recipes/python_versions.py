"""Decide which recipes and lock files suit the Python that a project or its platform names."""

import re
from collections.abc import Iterable

from derivations.recipes.lockfile import Lock
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import PYTHON
from derivations.recipes.recipe import Recipe
from derivations.recipes.registries import rules_of


def pythons_of(recipe: Recipe) -> tuple[str, ...]:
    """Return the Pythons that `recipe` exists for, or () for any. Python's own version tells it."""
    if recipe.name == PYTHON and (series := re.match(r"3\.[0-9]+", recipe.version)):
        return recipe.pythons or (series[0],)
    return recipe.pythons


def suits_python(recipe: Recipe, platform: Platform) -> bool:
    return platform.python in (pythons_of(recipe) or [platform.python])


def listed_pythons(recipes: Iterable[Recipe]) -> str:
    """Return the Pythons that any of `recipes` exists for, as in `3.9, 3.10`."""
    pythons = {python for recipe in recipes for python in pythons_of(recipe)}
    return ", ".join(sorted(pythons, key=lambda python: (len(python), python)))


def is_for_other_python(lock: Lock, platform: Platform) -> bool:
    """Return whether `lock` must be solved again, as its packages depend on another Python."""
    rules = rules_of(lock.request.registry)
    return lock.python != platform.chosen_python and rules.depends_on_python(lock)
