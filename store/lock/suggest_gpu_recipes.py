"""Tell of the catalogue's variants of a Python package, where a project has it as a pin."""

from collections.abc import Sequence

from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.match_extensions_to_variants import catalogue_builds
from derivations.recipes.lockfile import Pin
from derivations.recipes.registries import rules_of
from store.context import Context
from store.registries.solver_types import Problem


def offer_recipes(context: Context, problem: Problem, pins: Sequence[Pin]) -> None:
    """Warn of each of `pins` that has such a recipe. Call it before their wheels are downloaded."""
    catalogue, rules = context.catalogue, rules_of(problem.request.registry)
    for pin in pins:
        if builds := catalogue_builds(catalogue, problem.platform, pin.name, rules.is_source(pin)):
            context.reporter.warn(f"{pin.name} comes as a pin, and not from a recipe ({builds})")
        elif variants := gpu_variants(catalogue, recipe := f"py3-{pin.name}"):
            context.reporter.warn(
                f"{pin.name} comes as a pin, and may need gigabytes of downloads. To use the "
                f"catalogue's, add {recipe} to `packages`, or {' or '.join(variants)} for a GPU"
            )
