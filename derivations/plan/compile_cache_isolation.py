"""Decide whose code a build runs, so that different owners never share a compile cache."""

import os
from collections.abc import Iterator

from derivations.catalogue import BUILT_IN, Catalogue, is_built_in
from derivations.derivation import Step
from derivations.recipe_file import RecipeFile

CATALOGUE_OWNER = "catalogue"


def owner_of(catalogue: Catalogue, file: RecipeFile, step: Step) -> str:
    """Return whose code the build `step` runs: the built-in catalogue's, or the project's.

    It is `CATALOGUE_OWNER` if nothing else decides how `step` is built. Otherwise it is the project
    with its recipe directories, since any of them may give the build a tool, a flag or a source
    that runs code. The dependencies of `step` must already have their owners.
    """
    derivation = step.derivation
    if (
        not (derivation.flags or derivation.cpu_targets or derivation.develop or step.is_stored)
        and all(needed.owner == CATALOGUE_OWNER for needed in step.needs())
        and all(map(is_built_in, _files_read(catalogue, file, step)))
    ):
        return CATALOGUE_OWNER
    own = [directory for directory in catalogue.directories if directory != BUILT_IN]
    return os.fsencode("\0".join([catalogue.project.path, *own, file.path])).hex()


def _files_read(catalogue: Catalogue, file: RecipeFile, step: Step) -> Iterator[str]:
    """Yield the recipe's file, its templates, and the files of its system, platform and lock."""
    yield from file.paths
    platform = step.derivation.platform
    for name in (platform.name, *platform.like):
        yield catalogue.part_path("platform", name, ())
    for recipe in file.versions.values():
        if recipe.build.system:
            yield catalogue.part_path("system", recipe.build.system, ())
    if step.pins:
        yield file.lock_to_read(step.recipe, platform)
