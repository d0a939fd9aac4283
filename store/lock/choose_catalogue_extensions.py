"""Solve a project's pins so that they take the catalogue's extensions which they need."""

from collections.abc import Callable, Collection, Mapping, Sequence

import msgspec

from derivations.plan.already_installed_packages import Holding, Holdings, python_projects_of
from derivations.plan.match_extensions_to_variants import Extension, package_of
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.pin_requests_for_platform import PinChoice
from derivations.recipes.project_pin_tables import PIN_REGISTRY
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Recipe
from store.context import Context
from store.registries.installed_python_packages import held_distributions
from store.registries.solver_types import Problem, Solution, UnsolvableError


def offered_extensions(context: Context, graph: Graph, problem: Problem) -> dict[str, Extension]:
    """Return the extensions that the pins may take, by Python package.

    A package is left out if the project's recipes hold it, or if the project says how to get it.
    """
    found = graph.extensions(filter(None, map(package_of, context.catalogue.names())))
    if not found:
        return {}
    settled = {*held_distributions(context, problem), *map(project_name, problem.request.hashes)}
    return {
        name: extension
        for name, extension in found.items()
        if name not in settled and problem.choices.of(name) == PinChoice()
    }


def solve_with_extensions(
    context: Context,
    problem: Problem,
    offered: Mapping[str, Extension],
    earlier: Collection[str],
    held_with: Callable[[Sequence[Extension]], Holdings],
    solve: Callable[[Problem], Solution],
) -> tuple[Problem, Solution, dict[str, Extension]]:
    """Return the last problem that was solved, its solution, and the extensions that it takes.

    An extension brings packages of its own, such as an image library, which count as held only if
    it is taken. So the solver first sees only its version, and runs again if it is needed. The
    first guess is that those of the `earlier` lock file are needed.
    """
    offered = dict(offered)
    taken = {name: offered[name] for name in offered if name in earlier}
    is_guess = bool(taken)
    while True:
        waiting = {(PIN_REGISTRY, n): _holding(n, e) for n, e in offered.items() if n not in taken}
        held = {**waiting, **held_with(list(taken.values()))}
        problem = msgspec.structs.replace(problem, held=held)
        try:
            solution = solve(problem)
        except UnsolvableError as error:
            refused = [holding for holding in error.held if holding in waiting.values()]
            if not (refused or is_guess):
                raise
            for holding in refused:
                del offered[holding.name]
                context.reporter.warn(
                    f"{holding.name} is sought on PyPI, as a requirement excludes the version "
                    f"{holding.version} that {holding.recipe.name} has"
                )
            taken, is_guess = {}, False
            continue
        used = {entry.name for entry in solution.held}
        needed = {name: offered[name] for name in offered if name in used}
        if needed.keys() == taken.keys():
            return problem, solution, taken
        # One that is needed only while it is not taken would come and go for ever.
        if not is_guess:
            offered = {n: e for n, e in offered.items() if n in needed or n not in taken}
        taken, is_guess = needed, False


def warn_of_missing_backends(
    context: Context, taken: Mapping[str, Extension], variants: Sequence[Recipe]
) -> None:
    """Warn of each of the project's `variants` that an extension has no recipe for."""
    for name, extension in taken.items():
        served = {base.name for base in extension.bases}
        packages = set(filter(None, map(package_of, served)))
        for variant in variants:
            if package_of(variant.name) in packages and variant.name not in served:
                context.reporter.warn(
                    f"no recipe gives {name} for {variant.name} {variant.version}, so expect it "
                    f"to work only with {' or '.join(sorted(served))}"
                )


def _holding(name: str, extension: Extension) -> Holding:
    recipe = extension.recipes[0]
    provided = python_projects_of(recipe).get((PIN_REGISTRY, name))
    return provided or Holding(name, recipe.version, recipe)
