"""Replace a recipe's source by the user's working checkout, for `store develop`."""

import os

import msgspec

from derivations.derivation import Origin, Step
from derivations.recipes.project import Project
from derivations.recipes.recipe import Check, Recipe, Source
from derivations.recipes.registries import rules_of

# What editors and Python leave beside the sources.
LEFTOVERS = (".*.sw?", "*~", r"\#*#", ".#*", "__pycache__")


def main_source(recipe: Recipe) -> int | None:
    """Return the index of the recipe's main source: the first with no `into` subdirectory."""
    return next((n for n, source in enumerate(recipe.source) if not source.into.strip("./")), None)


def with_checkout(recipe: Recipe, project: Project) -> Recipe:
    """Return `recipe` with the project's checkout as its main source, and without its tests.

    Raises InputError if the directory is missing, or if the recipe has no source to replace.
    """
    name, directory = recipe.name, project.develop[recipe.name]
    stop = f"run `store develop {name} --stop`"
    if (number := main_source(recipe)) is None:
        raise project.error(name, f"{name} has no source that a checkout could replace", stop)
    if not os.path.isdir(directory):
        problem = f"the checkout {directory} of {name} is not a directory"
        raise project.error(name, problem, f"restore it, or {stop}", "missing-source")
    sources, replace = list(recipe.source), msgspec.structs.replace
    old = sources[number]
    sources[number] = Source(
        path=directory, exclude=(*old.exclude, *LEFTOVERS), resolve_links=old.resolve_links
    )
    provides = dict(recipe.provides)
    if (
        old.registry
        and number == 0
        and (package := rules_of(old.registry).package_of_source(old.registry_file))
    ):
        provides.setdefault(old.registry, (package,))
    check = recipe.check
    return replace(
        recipe,
        source=tuple(sources),
        provides=provides,
        build=replace(recipe.build, test=False, test_args=()),
        check=Check(outputs=check.outputs, ignore_requirements=check.ignore_requirements),
    )


def checkout_of(step: Step) -> Origin:
    """Return the source of `step` that is the user's development checkout."""
    return step.sources[main_source(step.recipe) or 0]


def as_built(origins: tuple[Origin, ...], recipe: Recipe, digest: str) -> tuple[Origin, ...]:
    """Return a recipe's sources, `origins`, with `digest` as that of its development checkout.

    This gives the id of an earlier build, from before the checkout was edited.
    """
    number = main_source(recipe) or 0
    earlier = msgspec.structs.replace(origins[number].input, digest=digest)
    return (*origins[:number], Origin(earlier, origins[number].source), *origins[number + 1 :])
