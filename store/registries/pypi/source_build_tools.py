"""Choose the wheels and other tools with which a pin's source distribution is built."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
from packaging.requirements import Requirement
from packaging.version import Version

from derivations.graph_walk import nearest_first
from derivations.recipes.lockfile import Pin
from derivations.recipes.project_pin_tables import PYTHON
from derivations.recipes.python_names_and_markers import (
    applies,
    project_name,
)
from derivations.recipes.recipe import Import
from derivations.recipes.registries.pypi import is_sdist
from store.context import Context
from store.registries.pypi.choose_release_files import PypiRelease
from store.registries.pypi.offered_versions import OfferedVersions, held_version
from store.registries.pypi.requirements import parse_requirement, plain
from store.registries.solver_types import Solution, UnsolvableError


def with_build_tools(
    context: Context,
    index: OfferedVersions,
    pin: Pin,
    pins: Mapping[str, Pin],
    solve: Callable[[Context, OfferedVersions], Solution],
) -> tuple[Pin, Sequence[str]]:
    """Return the source `pin` with what it is built with, and the solver's warnings.

    What the recipe's dependencies install is reused, and the versions of `pins` are preferred.
    """
    problem, system = index.problem, context.catalogue.system("python", ())
    stated = index.metadata_of(pin.name, Version(pin.version)).build_requires
    needs = [
        Requirement(other) if (other := system.stands_for.get(project_name(r.name))) else r
        for r in stated
        if applies(r, problem.platform)
    ]
    omit = (*problem.request.omit, *system.meets, *_held_tools(index, pin, needs))
    earlier = problem.preferred[pin.name].build if pin.name in problem.preferred else ()
    # One that is given by its address keeps that, and is refused.
    texts = tuple(f"{plain(r)} @ {r.url}" if r.url else plain(r) for r in needs)
    wanted = msgspec.structs.replace(
        problem,
        name=f"the build of {pin.name}",
        request=Import("pypi", texts, omit),
        preferred={other.name: other for other in (*earlier, *pins.values())},
    )
    is_project = context.catalogue.is_pin(problem.name)
    own = _usable_as_tools(index, pin, pins) if is_project else {}
    try:
        tools = solve(context, OfferedVersions(index.releases, wanted, {}, own_tools=own))
    except UnsolvableError as error:
        hint = f"write a recipe py3-{pin.name} for it, and add that to requires"
        if is_project:
            hint = "correct its build-dependencies; or, if a tool has no wheel, make that a pin too"
        said = f"{pin.name} {pin.version} is built from source, and no wheels can build it"
        raise UnsolvableError(f"{said}:\n{error}", hint=hint) from None
    built = {t.name for t in tools.pins if t.name in own and t.file == own[t.name].file.name}
    return msgspec.structs.replace(
        pin,
        build=tuple(sorted((t for t in tools.pins if t.name not in built), key=lambda t: t.name)),
        built_with=tuple(sorted(built)),
        programs=tuple(sorted({project_name(r.name) for r in needs} & system.tools.keys())),
    ), tools.warnings


def _held_tools(index: OfferedVersions, pin: Pin, needs: Sequence[Requirement]) -> set[str]:
    """Return the packages of the recipe's dependencies that the build of `pin` takes as they are.

    One that does not fit is replaced only if it comes with Python, or if the project asks for that.
    Any other may be a library, which the pin must be built against as it will find it.
    """
    given = index.problem.choices.of(pin.name).build_dependencies
    asked = {project_name(parse_requirement(text).name) for text in given}
    kept = set(index.held)
    for wanted in needs:
        held = index.held.get(name := project_name(wanted.name))
        may_go = held and (name in asked or held.holding.recipe.name == PYTHON)
        if held and may_go and not wanted.specifier.contains(held_version(name, held), True):
            kept.discard(name)
    return kept


def _usable_as_tools(
    index: OfferedVersions, pin: Pin, pins: Mapping[str, Pin]
) -> dict[str, PypiRelease]:
    """Return those of a project's `pins` that no index has as wheels, and that need no `pin`."""
    return {
        name: index.of(name)[Version(other.version)]
        for name, other in pins.items()
        if is_sdist(other) or index.has_own_source(name)
        if pin.name not in nearest_first([name], lambda tool: pins[tool].built_with)
    }
