"""Tell of the catalogue's variants of a Python package, where a project has it as a pin."""

from collections.abc import Sequence

from derivations.catalogue import Catalogue
from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.match_extensions_to_variants import package_of, variants_for, versions_on
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Recipe
from store.context import Context


def offer_recipes(context: Context, platform: Platform, pins: Sequence[Pin]) -> None:
    """Warn of each of `pins` that has such a recipe. Call it before their wheels are downloaded."""
    catalogue = context.catalogue
    for pin in pins:
        if builds := catalogue_builds(catalogue, platform, pin.name):
            context.reporter.warn(f"{pin.name} comes as a pin, and not from a recipe ({builds})")
        elif variants := gpu_variants(catalogue, recipe := f"py3-{pin.name}"):
            context.reporter.warn(
                f"{pin.name} comes as a pin, and may need gigabytes of downloads. To use the "
                f"catalogue's, add {recipe} to `packages`, or {' or '.join(variants)} for a GPU"
            )


def catalogue_builds(catalogue: Catalogue, platform: Platform, package: str) -> str:
    """Say which recipes give `package` for which variant. Return "" if none extends a variant."""

    def bases(recipe: Recipe) -> list[str]:
        packages = ((text, package_of(text.partition("@")[0])) for text in recipe.requires)
        return [text for text, other in packages if any(variants_for(catalogue, other))]

    recipes = (r for file in variants_for(catalogue, package) for r in versions_on(platform, file))
    return ", ".join(
        f"{recipe.name}@{recipe.version} is for {' and '.join(bases(recipe))}"
        for recipe in recipes
        if bases(recipe)
    )
