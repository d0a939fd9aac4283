"""Warn where a project's pins would do better with one of the recipes that have GPU variants."""

from collections.abc import Collection, Sequence

from derivations.catalogue import Catalogue
from derivations.plan.variants import gpu_variants
from derivations.recipes.lockfile import Pin
from store.context import Context


def offer_recipes(context: Context, pins: Sequence[Pin]) -> None:
    """Warn of each of `pins` that has such a recipe. Call it before their wheels are downloaded."""
    for pin in pins:
        if variants := gpu_variants(context.catalogue, recipe := f"py3-{pin.name}"):
            context.reporter.warn(
                f"{pin.name} comes as a pin, and may need gigabytes of downloads. To use the "
                f"catalogue's, add {recipe} to `packages`, or {' or '.join(variants)} for a GPU"
            )


def name_needed_variants(context: Context, pins: Sequence[Pin], recipes: Collection[str]) -> None:
    """Warn of each wheel that loads a library which only a GPU variant of one of `recipes` has."""
    catalogue = context.catalogue
    for recipe in sorted(recipes):
        for variant in gpu_variants(catalogue, recipe):
            only_there = _libraries(catalogue, variant) - _libraries(catalogue, recipe)
            for pin in pins:
                if variant not in recipes and (lacking := only_there.intersection(pin.loads)):
                    context.reporter.warn(
                        f"the wheel of {pin.name} loads {min(lacking)}, which {recipe} lacks. "
                        f"Write {variant} in its place in `packages`, and lock again"
                    )


def _libraries(catalogue: Catalogue, name: str) -> set[str]:
    recipes = catalogue.recipe(name).versions.values()
    return {f"lib{library}.so" for recipe in recipes for library in recipe.run.scram.libs or ()}
