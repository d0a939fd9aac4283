"""Store paths that have no recipe here, such as pulled ones, as parts of a graph of recipes."""

from collections.abc import Sequence

import msgspec

from derivations.catalogue import Catalogue, RecipeFile
from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.plan.variants import with_targets


def stored_file(step: Step, catalogue: Catalogue) -> RecipeFile:
    """What no derivation holds comes from the recipe of the same name and version, if any."""
    recipe, version = step.recipe, step.derivation.version
    if catalogue.has(step.name) and (own := catalogue.recipe(step.name).versions.get(version)):
        if own.gpu.backend and (targets := step.derivation.options.get("targets")):
            own = with_targets(own, {"targets": tuple(targets.split())}, [step.recipe_path])
        recipe = msgspec.structs.replace(
            recipe, gpu=own.gpu, family=own.family, family_version=own.family_version
        )
    return RecipeFile((step.recipe_path,), {version: recipe}, version, stored=step)


def held_by(named: Sequence[Step]) -> dict[str, Step]:
    """The run-time closure of `named`, by name. Raises InputError if two hold a name otherwise."""
    held: dict[str, tuple[Step, Step]] = {}
    for top in named:
        for step in closure([top])[:-1]:
            other, its = held.setdefault(step.name, (step, top))
            if other.id != step.id:
                raise InputError(
                    "version-mix",
                    f"{its.name} holds {other.path}, but {top.name} holds {step.path}",
                    "pull packages that were built together",
                )
    return {name: step for name, (step, _) in held.items()}
