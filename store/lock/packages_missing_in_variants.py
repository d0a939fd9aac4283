"""Find the Python packages that one variant brings and another lacks.

For example, Debian's torch for the CPU brings PyYAML, and the torch for CUDA does not. A pin that
took PyYAML from the first would lack it whenever the host chooses the second.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from derivations.plan.already_installed_packages import Holdings
from derivations.plan.match_extensions_to_variants import package_of
from derivations.plan.resolve_recipe_graph import Choice, Graph
from store.context import Context
from store.registries.installed_python_packages import Distribution, held_distributions
from store.registries.solver_types import Problem, Solution


class Gap(NamedTuple):
    """A `held` package, and a variant that takes the place of its holder and lacks it."""

    held: Distribution
    variant: str


def backend_gaps(
    context: Context, graph: Graph, problem: Problem, below: Sequence[Choice]
) -> dict[str, Gap]:
    """Return by name the held packages that some backend lacks. `below` are the pins' recipes."""
    variants = [(choice, own.name) for choice in below if (own := choice[1].backend)]
    if len(backends := {backend for _, backend in variants}) < 2:
        return {}
    held, gaps = held_distributions(context, problem), {}
    for backend in sorted(backends):
        tops = [choice for choice, its in variants if its == backend]
        names = {recipe.name for _, recipe in graph.ordered(tops, "run", "run-only")}
        of_backend = graph.held_under_pins(
            [choice for choice in below if choice[1].name in names], []
        )
        present = held_distributions(context, replace(problem, held=of_backend))
        siblings = {package_of(recipe.name): recipe.name for _, recipe in tops}
        for name in sorted(held.keys() - present.keys()):
            holder = held[name].holding.recipe
            if holder.backend and (package := package_of(holder.name)) and package in siblings:
                gaps[name] = Gap(held[name], siblings[package])
    return gaps


def without_gaps(
    context: Context, graph: Graph, problem: Problem, below: Sequence[Choice]
) -> Holdings:
    """Return what `problem` holds, less what some backend lacks and a pin can give to them all.

    A pin can do that only where other registries' packages lie in a directory of their own.
    """
    if len(problem.platform.python_dirs) < 2:
        return problem.held
    held = (gap.held for gap in backend_gaps(context, graph, problem, below).values())
    gone = {(h.registry, h.holding.name) for h in held if h.registry != problem.request.registry}
    return {key: holding for key, holding in problem.held.items() if key not in gone}


def warn_of_gaps(context: Context, gaps: Mapping[str, Gap], solution: Solution) -> None:
    for used in solution.held:
        if gap := gaps.get(used.name):
            holder = gap.held.holding.recipe.name
            context.reporter.warn(
                f"the pins use {used.name} of {holder}, and will lack it where {gap.variant} is "
                f"chosen instead. If they need it there, make a project for each backend"
            )
