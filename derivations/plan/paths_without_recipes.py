"""Let recipes depend on store paths that have no recipe here, as when pulled from a cache."""

from collections.abc import Sequence

import msgspec

from derivations.catalogue import Catalogue
from derivations.derivation import Step, closure
from derivations.plan.gpu_variant_checks import with_targets
from derivations.plan.version_conflict_checks import mixes, path_member
from derivations.recipe_file import RecipeFile


def stored_file(step: Step, catalogue: Catalogue) -> RecipeFile:
    """Return a made-up `RecipeFile` for a store path that has no recipe, so others can need it.

    If the catalogue has a recipe of that version, its `[gpu]` and `family` are copied.
    """
    recipe = msgspec.structs.replace(step.recipe, pythons=(step.derivation.platform.python,))
    version = step.derivation.version
    if catalogue.has_file(step.name) and (own := catalogue.recipe(step.name).versions.get(version)):
        if own.gpu.backend and (targets := step.derivation.options.get("targets")):
            own = with_targets(own, {"targets": tuple(targets.split())}, [step.recipe_path])
        recipe = msgspec.structs.replace(
            recipe, gpu=own.gpu, family=own.family, family_version=own.family_version
        )
    return RecipeFile((step.recipe_path,), {version: recipe}, version, stored=step)


def held_by(named: Sequence[Step]) -> dict[str, Step]:
    """Return the dependencies of the store paths `named`. Raises InputError if versions clash."""
    held = closure(needed for top in named for needed in top.needs())
    for mix in mixes(path_member(step.path) for step in held):
        names = ", ".join(sorted({top.name for top in named}))
        raise mix.error(f"the pulled packages {names}", "pull packages that were built together")
    return {step.name: step for step in held}
