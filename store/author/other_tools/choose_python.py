"""Choose a new project's Python so that the conda packages of another tool's file can be locked.

conda solves Python together with the other packages. A project locks Python first, and then holds
it fixed. So both its version and its libraries must be chosen with those packages in view.
"""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from derivations.catalogue import Catalogue
from derivations.errors import Error, InputError
from derivations.plan.already_installed_packages import holdings_of
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.lockfile import Pin, lock_path, render_lock
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import PYTHON
from derivations.recipes.recipe import Import
from store.author.other_tools.requested_packages import CONDA_PINS, PackageList
from store.registries.interface import registry_named
from store.registries.solver_types import Problem, UnsolvableError


def choose_python(catalogue: Catalogue, found: PackageList, request: Import) -> None:
    """Give `found` the most wanted Python over which `request` can be solved.

    If there is none, or a channel cannot be read, nothing changes, and `store lock` will say why.
    """
    with contextlib.suppress(Error):
        for python in found.pythons:
            with contextlib.suppress(UnsolvableError):
                own = Catalogue(catalogue.directories[:-1], Project(python=python))
                return _fit(Graph(own, [PYTHON], found.platform.name), found, request)


def _fit(graph: Graph, found: PackageList, request: Import) -> None:
    """Give `found` the Python of `graph`. Raises UnsolvableError if no build of it suits."""
    platform = graph.platform
    *below, (file, recipe) = graph.ordered([graph.choose(PYTHON)], "run")
    if not (table := recipe.imports) or table.registry != request.registry:
        return
    held = holdings_of(
        (r, f.read_lock(r, platform).packages if r.imports else ()) for f, r in below
    )

    def solve(wanted: Import, python: Sequence[Pin] = (), like: Sequence[Pin] = ()) -> list[Pin]:
        fixed = {**holdings_of([(recipe, python)]), **held}
        problem = Problem(CONDA_PINS, wanted, platform, fixed, {pin.name: pin for pin in like})
        return list(registry_named(request.registry).solve(found.context, problem).pins)

    packages, prefer = (*request.packages, *table.packages), (*request.prefer, *table.prefer)
    together = solve(replace(request, packages=packages, prefer=prefer))
    try:
        pins = list(file.read_lock(recipe, platform).packages)
    except InputError:
        pins = solve(table)
    try:
        solve(request, python=pins)
    except UnsolvableError as error:
        pins = solve(table, like=together)
        path = lock_path("locks", recipe, platform.name)
        found.locks[path] = render_lock(table, pins, python=platform.chosen_python)
        own = {holding.name for holding in error.held if holding.recipe == recipe}
        names = ", ".join(sorted(own)) or "its libraries"
        found.notes.append(
            f"the conda packages need other versions of {names} than {PYTHON} usually has, so "
            f"the project has its own lock file for it, {path}"
        )
    if platform.python != found.platform.python:
        found.notes.append(
            f"the project has Python {platform.python}, as the conda packages cannot be solved "
            f"for {found.platform.python}"
        )
    found.platform, found.python_pins = platform, pins
