"""Add to a project's solved pins what planning needs to give each a store path of its own."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from derivations.graph_walk import nearest_first
from derivations.recipes.lockfile import Pin
from store.context import Context, map_threads
from store.lock.suggest_gpu_recipes import offer_recipes
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS
from store.registries.interface import registry_named
from store.registries.solver_types import Problem, Solution


def with_edges(
    context: Context, problem: Problem, solution: Solution, earlier: Sequence[Pin]
) -> list[Pin]:
    """Return the solution's pins, each with the packages that it needs and its shared libraries.

    A wheel that is among the `earlier` pins is not opened again.
    """
    registry = registry_named(problem.request.registry)
    known = {pin.sha256.lower(): pin for pin in earlier}
    new = [pin for pin in solution.pins if pin.sha256.lower() not in known]
    offer_recipes(context, problem, new)
    held = {used.name for used in solution.held}
    needs: dict[str, list[str]] = defaultdict(list)
    for name, users in solution.needed_by.items():
        for user in users:
            needs[user].append(name)

    def completed(pin: Pin) -> Pin:
        # An extra of a package that a recipe installs may need pins, and that recipe has no edges.
        needed = nearest_first(needs[pin.name], lambda name: needs[name] if name in held else ())
        pin = msgspec.structs.replace(pin, needs=tuple(sorted(set(needed) - {pin.name})))
        if not (old := known.get(pin.sha256.lower())):
            return registry.with_libraries(context, pin, problem.platform)
        return msgspec.structs.replace(
            pin, loads=old.loads, offers=old.offers, reaches_out=old.reaches_out
        )

    return map_threads(context, completed, solution.pins, PARALLEL_DOWNLOADS, "reading wheels")
