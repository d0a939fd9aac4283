"""Keep wheels that were built for another variant out of a lock file, or warn of them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import Version

from derivations.plan.match_extensions_to_variants import catalogue_builds, package_of
from derivations.recipes.lockfile import Pin
from derivations.recipes.pin_requests_for_platform import pin_keys
from derivations.recipes.project_pin_tables import PIN_REGISTRY
from derivations.recipes.recipe import Recipe
from store.context import Context, map_threads
from store.errors import StoreError
from store.lock.dependencies_between_pins import with_edges
from store.lock.wheel_binary_compatibility import Base, Misfit, base_of, misfits, variant_libraries
from store.registries.interface import registry_named
from store.registries.solver_types import Problem, Solution, UnsolvableError

# The builds of each Python package that has variants.
_Builds = Mapping[str, Sequence[Base]]


class Importer(NamedTuple):
    """The `file` that asks for the pins, and their closure's `variants`."""

    file: str
    variants: Sequence[Recipe]
    # None for a project's pins.
    recipe: Recipe | None = None


def without_foreign_wheels(
    context: Context,
    importer: Importer,
    problem: Problem,
    solution: Solution,
    earlier: Sequence[Pin],
    solve: Callable[[Problem], Solution],
) -> Solution:
    """Return `solution` with another file in place of each wheel that does not fit the variants.

    That is the source of the same version, or else its next best wheel. A project's pins get their
    edges too, and `compared_with` is set. Raises StoreError if there is no such file.
    """
    locked_before = {pin.sha256.lower() for pin in earlier}
    # The pins by their files, each with the libraries that it loads.
    judged: dict[str, Pin] = {}
    notes: dict[str, str] = {}
    while True:
        if not importer.recipe:
            solution = replace(solution, pins=with_edges(context, problem, solution, earlier))
            earlier = (*earlier, *solution.pins)
        builds = _builds(context, importer, solution)
        unjudged = [pin for pin in solution.pins if pin.file not in judged]
        if builds and importer.recipe:
            unjudged = _with_libraries(context, problem, unjudged)
        judged |= {pin.file: pin for pin in unjudged}
        first = solution
        for wheel, misfit, is_wanted in _doubtful(context, importer, problem, builds, unjudged):
            said = f"{wheel.file} {misfit.why}"
            if is_wanted or (not misfit.is_certain and wheel.sha256.lower() in locked_before):
                context.reporter.warn(f"{said}, so it may fail to load with that")
            elif built := _from_source(problem, solution, wheel, misfit, solve):
                problem, solution = built
                notes[wheel.name] = f"built from source, as its wheel {misfit.why}"
            elif misfit.is_certain and (other := _other_wheel(problem, wheel, solve)):
                problem, solution = other
                notes[wheel.name] = f"another wheel, as {said}"
            else:
                hint = _remedies(context, importer, problem, wheel, misfit)
                if misfit.is_certain:
                    text = f"{importer.file}: {said}, and it has no source distribution"
                    raise StoreError("unsolvable", text, hint)
                context.reporter.warn(f"{said}. It has no source. If it fails to load, {hint}")
        if solution is first:
            compared = _loaded_builds(context, builds, [judged[pin.file] for pin in solution.pins])
            return replace(solution, notes={**solution.notes, **notes}, compared_with=compared)


def _builds(context: Context, importer: Importer, solution: Solution) -> _Builds:
    """Return the builds that wheels must fit: the variants, and a pin of the variants' package."""
    builds: dict[str, list[Base]] = defaultdict(list)
    for variant in importer.variants:
        if variant_libraries(context.catalogue, package := package_of(variant.name)):
            builds[package].append(base_of(variant))
    for pin in solution.pins:
        if pin.offers and variant_libraries(context.catalogue, pin.name):
            base = Base(pin.name, pin.name, pin.version, frozenset(pin.offers), True)
            builds[pin.name].append(base)
    return builds


def _with_libraries(context: Context, problem: Problem, pins: Sequence[Pin]) -> list[Pin]:
    with_libraries = registry_named(PIN_REGISTRY).with_libraries
    return map_threads(context, lambda pin: with_libraries(context, pin, problem.platform), pins)


def _loaded_builds(
    context: Context, builds: _Builds, pins: Sequence[Pin]
) -> dict[str, tuple[str, ...]]:
    """Name the `builds` of each package that has a library which one of `pins` loads."""
    loaded = {library for pin in pins for library in pin.loads}
    return {
        package: tuple(sorted(f"{base.name} {base.version}" for base in bases))
        for package, bases in builds.items()
        if loaded.intersection(variant_libraries(context.catalogue, package))
    }


def _doubtful(
    context: Context, importer: Importer, problem: Problem, builds: _Builds, pins: Sequence[Pin]
) -> Iterator[tuple[Pin, Misfit, bool]]:
    """Yield each wheel among `pins` that may not fit, why, and whether it is to stay anyway."""
    insisted = _insisted_on(context, importer, problem, pins)
    for wheel in pins:
        for package, bases in builds.items():
            found = list(misfits(context, problem.platform, wheel, bases))
            fits_one = len(found) < len(bases)
            # No source can be built against a package that is itself a pin.
            is_pinned = any(base.name == package for base in bases)
            if fits_one or is_pinned or wheel.name in insisted:
                yield from ((wheel, misfit, True) for misfit in found)
            else:
                yield wheel, min(found, key=lambda misfit: misfit.is_certain), False


def _insisted_on(
    context: Context, importer: Importer, problem: Problem, pins: Sequence[Pin]
) -> Collection[str]:
    """Return the packages whose wheels the user has asked for, or has adjusted by hand."""
    if importer.recipe:
        seal = importer.recipe.seal
        return [pin.name for pin in pins] if seal.remove or seal.host_libraries else []
    keys = pin_keys(context.catalogue.project, problem.platform).items()
    return [n for n, spec in keys if spec.no_binary is False or spec.remove or spec.host_libraries]


def _from_source(
    problem: Problem,
    solution: Solution,
    wheel: Pin,
    misfit: Misfit,
    solve: Callable[[Problem], Solution],
) -> tuple[Problem, Solution] | None:
    """Solve again with the source of the wheel's own version. Return None if there is none."""
    choice, package = problem.choices.of(wheel.name), misfit.base.package
    # Many such wheels do not name the package, and the build must get it.
    more = () if wheel.name in solution.needed_by.get(package, ()) else (package,)
    choice = replace(choice, no_binary=True, dependencies=(*choice.dependencies, *more))
    problem = replace(
        _keeping_version(problem, wheel),
        choices=replace(problem.choices, packages=problem.choices.packages | {wheel.name: choice}),
    )
    try:
        solution = solve(problem)
    except UnsolvableError as error:
        # Only uv's own error has no hint, and then it has found no such source.
        if error.hint:
            said = f"{wheel.file} {misfit.why}, so its source is needed.\n{error}"
            raise UnsolvableError(said, error.held, error.hint) from None
        return None
    is_built = any(pin.name == wheel.name and pin.file != wheel.file for pin in solution.pins)
    return (problem, solution) if is_built else None


def _other_wheel(
    problem: Problem, wheel: Pin, solve: Callable[[Problem], Solution]
) -> tuple[Problem, Solution] | None:
    """Solve again with another wheel of the same version, such as one with no compiled code."""
    problem = replace(_keeping_version(problem, wheel), unfit=problem.unfit | {wheel.file})
    try:
        solution = solve(problem)
    except UnsolvableError:
        return None
    # A pin that names its own file keeps it.
    return None if any(pin.file == wheel.file for pin in solution.pins) else (problem, solution)


def _keeping_version(problem: Problem, wheel: Pin) -> Problem:
    prefer = (*problem.request.prefer, f"{wheel.name}=={Version(wheel.version).public}")
    return replace(problem, request=replace(problem.request, prefer=prefer))


def _remedies(
    context: Context, importer: Importer, problem: Problem, wheel: Pin, misfit: Misfit
) -> str:
    key = "requires" if importer.recipe else "packages"
    remedies = []
    if builds := catalogue_builds(context.catalogue, problem.platform, wheel.name):
        remedies.append(f"put a recipe into `{key}` in place of that pin ({builds})")
    if misfit.better:
        remedies.append(f"write {misfit.better} in place of {misfit.base.name} in `{key}`")
    if not importer.recipe:
        remedies.append(f"give the pin {wheel.name} its source with the key git or url")
    else:
        remedies.append(f"build {wheel.name} in a recipe of its own, and add that to `{key}`")
    return "; or ".join(remedies)
