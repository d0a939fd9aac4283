"""Solve a recipe's packages, unless this machine has already solved the very same problem."""

import msgspec

from store.context import Context
from store.registries.cached_lookups import read_note, write_note
from store.registries.interface import Registry
from store.registries.solver_types import Problem, Solution


def solve(context: Context, registry: Registry, problem: Problem) -> Solution:
    """Return what `registry.solve` gives, or gave last time.

    A solver keeps each preferred pin if it can. So the last solution is still the answer if nothing
    else in the problem has changed, and all its pins are preferred.
    """
    key = _key(context, registry, problem)
    solution = None if problem.refresh else read_note(context, key, Solution)
    if solution and _is_preferred(solution, problem):
        text = "solved before, so no index is read; --refresh checks the pins against them"
        context.reporter.step(problem.name, text)
    else:
        context.reporter.step(problem.name, f"solving {registry.name} packages")
        with context.reporter.bar(f"solving {problem.name}"):
            solution = registry.solve(context, problem)
        write_note(context, key, solution)
    return solution


def _key(context: Context, registry: Registry, problem: Problem) -> object:
    """Return all that the solver is given, but for the preferred pins."""
    return [
        "solution",
        msgspec.structs.replace(problem, preferred={}, refresh=False),
        registry.places_key(context.settings),
        # What builds a source that is pinned.
        context.catalogue.system("python", ()) if registry.rules.pins_sources else None,
    ]


def _is_preferred(solution: Solution, problem: Problem) -> bool:
    return all(
        (kept := problem.preferred.get(pin.name))
        and (kept.file, kept.sha256, kept.build) == (pin.file, pin.sha256, pin.build)
        for pin in solution.pins
    )
