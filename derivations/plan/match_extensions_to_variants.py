"""Find the recipes that give a Python package for the variants that a project already has.

An *extension* is a variant `py3-NAME` or `py3-NAME-BACKEND` that requires one of the project's
variants, as torchvision requires torch. Pins that need NAME get it in place of PyPI's wheel, which
was compiled for some other build of that variant.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from derivations.catalogue import Catalogue
from derivations.gpu_backends import GPU_BACKENDS
from derivations.recipe_file import RecipeFile
from derivations.recipes.platforms import Platform
from derivations.recipes.python_versions import suits_python
from derivations.recipes.recipe import Recipe

_PREFIX = "py3-"


class Extension(NamedTuple):
    """The `recipes` for one Python package, one a backend, and the variants that they extend."""

    recipes: tuple[Recipe, ...]
    bases: tuple[Recipe, ...]

    @property
    def names(self) -> list[str]:
        """All of them as `NAME@VERSION`. A base is named too, as a recipe may suit any version."""
        return [f"{recipe.name}@{recipe.version}" for recipe in (*self.bases, *self.recipes)]


def package_of(recipe_name: str) -> str:
    """Return the Python package of the recipe `py3-NAME` or `py3-NAME-BACKEND`, or else ""."""
    name, _, backend = recipe_name.rpartition("-")
    name = name if backend in GPU_BACKENDS else recipe_name
    return name.removeprefix(_PREFIX) if name.startswith(_PREFIX) else ""


def variants_for(catalogue: Catalogue, package: str) -> Iterator[RecipeFile]:
    """Yield the recipe of each variant of the Python `package`. That for the CPU comes first."""
    for name in (_PREFIX + package, *(f"{_PREFIX}{package}-{b}" for b in GPU_BACKENDS)):
        if catalogue.has(name):
            file = catalogue.recipe(name)
            if any(recipe.backend for recipe in file.versions.values()):
                yield file


def versions_on(platform: Platform, file: RecipeFile) -> list[Recipe]:
    """Return the versions of a recipe that exist on `platform`. The default comes first."""
    usual = file.choose(platform)
    recipes = sorted(file.versions.values(), key=lambda recipe: recipe is not usual)
    return [r for r in recipes if platform.takes(r.platform) and suits_python(r, platform)]


def catalogue_builds(
    catalogue: Catalogue, platform: Platform, package: str, or_elsewhere: bool = False
) -> str:
    """Say which recipes give `package` for which variant. Return "" if none extends a variant.

    With `or_elsewhere`, the recipes of other platforms are named if `platform` has none.
    """

    def said(recipe: Recipe) -> str:
        packages = ((text, package_of(text.partition("@")[0])) for text in recipe.requires)
        bases = [text for text, other in packages if any(variants_for(catalogue, other))]
        return f"{recipe.name}@{recipe.version} is for {' and '.join(bases)}" if bases else ""

    files = list(variants_for(catalogue, package))
    found = [text for file in files for r in versions_on(platform, file) if (text := said(r))]
    if or_elsewhere and not found:
        others = (r for file in files for r in file.versions.values() if r.platform)
        found = [f"{text} on {r.platform}" for r in others if (text := said(r))]
    return ", ".join(found)


def find_extension(
    catalogue: Catalogue,
    platform: Platform,
    package: str,
    members: Mapping[str, Recipe],
    expanded: Callable[[RecipeFile, Recipe], Recipe],
) -> Extension | None:
    """Return the extension that gives `package` to a project whose closure has `members`."""
    recipes: list[Recipe] = []
    bases: dict[str, Recipe] = {}
    for file in variants_for(catalogue, package):
        for recipe in (expanded(file, version) for version in versions_on(platform, file)):
            if recipe.name in members:
                return None
            if extended := _bases(recipe, members):
                recipes.append(recipe)
                bases |= extended
                break
    return Extension(tuple(recipes), tuple(bases.values())) if recipes else None


def _bases(recipe: Recipe, members: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """Return the variants among `members` that `recipe` requires, or none if a version differs."""
    required = [text.partition("@") for text in recipe.requires]
    present = [(members[name], version) for name, _, version in required if name in members]
    if any(version not in ("", member.version) for member, version in present):
        return {}
    return {member.name: member for member, _ in present if member.backend}
