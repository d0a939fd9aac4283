"""Add to a project's solved pins what planning needs to give each a store path of its own."""

from collections import defaultdict

import msgspec

from derivations.plan.variants import gpu_variants
from derivations.recipes.lockfile import Lock, Pin
from derivations.walk import nearest_first
from store.context import Context, map_threads
from store.registries.solver_types import Problem, Solution
from store.registries.step_downloads import PARALLEL_DOWNLOADS


def with_edges(
    context: Context, problem: Problem, solution: Solution, earlier: Lock | None
) -> list[Pin]:
    """Return the solution's pins, each with the packages that it needs and its shared libraries.

    A wheel that the `earlier` lock has is not opened again.
    """
    from store.registries.pypi.wheel_libraries import with_libraries

    known = {pin.sha256.lower(): pin for pin in earlier.packages} if earlier else {}
    for pin in solution.pins:
        variants = gpu_variants(context.catalogue, recipe := f"py3-{pin.name}")
        if variants and pin.sha256.lower() not in known:
            context.reporter.warn(
                f"{pin.name} comes as a pin, and may need gigabytes of downloads. To use the "
                f"catalogue's, add {recipe} to `packages`, or {' or '.join(variants)} for a GPU"
            )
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
            return with_libraries(context, pin, problem.platform)
        return msgspec.structs.replace(
            pin, loads=old.loads, offers=old.offers, reaches_out=old.reaches_out
        )

    return map_threads(context, completed, solution.pins, PARALLEL_DOWNLOADS, "reading wheels")
