"""Tell of the catalogue's variants of a Python package, where a project has it as a pin."""

from collections.abc import Sequence

from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.match_extensions_to_variants import catalogue_builds
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.registries.pypi import is_sdist
from store.context import Context


def offer_recipes(context: Context, platform: Platform, pins: Sequence[Pin]) -> None:
    """Warn of each of `pins` that has such a recipe. Call it before their wheels are downloaded."""
    catalogue = context.catalogue
    for pin in pins:
        if builds := catalogue_builds(catalogue, platform, pin.name, or_elsewhere=is_sdist(pin)):
            context.reporter.warn(f"{pin.name} comes as a pin, and not from a recipe ({builds})")
        elif variants := gpu_variants(catalogue, recipe := f"py3-{pin.name}"):
            context.reporter.warn(
                f"{pin.name} comes as a pin, and may need gigabytes of downloads. To use the "
                f"catalogue's, add {recipe} to `packages`, or {' or '.join(variants)} for a GPU"
            )
