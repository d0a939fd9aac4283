"""Solve PyPI packages with uv, for a platform's Python and glibc, whatever this machine has."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from derivations.errors import suggest
from derivations.graph_walk import nearest_first
from derivations.recipes.lockfile import Pin
from derivations.recipes.pin_requests_for_platform import PinChoice
from derivations.recipes.project_pin_tables import PYTHON
from derivations.recipes.python_names_and_markers import (
    project_name,
    python_release,
)
from derivations.recipes.registries.pypi import is_sdist
from store.context import Context
from store.registries.installed_python_packages import Distribution, held_distributions
from store.registries.pypi.choose_release_files import PypiRelease, PypiReleases
from store.registries.pypi.exact_pin_conflicts import exact_pin_conflicts
from store.registries.pypi.offered_versions import OfferedVersions
from store.registries.pypi.requirements import parse_requirement, plain
from store.registries.pypi.source_build_tools import with_build_tools
from store.registries.pypi.uv_process import choose_versions
from store.registries.solver_types import Problem, Solution, UnsolvableError

# What asks for each package: a chain of names from the recipe down, and the last one's words.
_Askers = dict[str, list[tuple[tuple[str, ...], Requirement]]]


def solve_pypi(context: Context, problem: Problem) -> Solution:
    """Choose the PyPI files for a recipe's requirements. Raises UnsolvableError.

    It first tries without the index pages of the pins that stay. If that leads to any conflict, it
    solves again with all pages, so the result is that of an index which has not changed.
    """
    held = _held(context, problem)
    given = problem.request.hashes.items()
    hashes = {project_name(name): set(map(str.lower, digests)) for name, digests in given}
    releases = PypiReleases(context, problem, hashes)
    for pin in _staying(problem, hashes):
        if pin.name not in held and pin.file not in problem.unfit:
            releases.assume(pin)
    if releases.assumed:
        with contextlib.suppress(UnsolvableError):
            solution = _solve_all(context, OfferedVersions(releases, problem, held), hashes)
            if count := sum(pin.name in releases.assumed for pin in solution.pins):
                text = f"did not look up the {count} that stay; --refresh checks them too"
                context.reporter.step(problem.name, text)
            return solution
        releases.assumed.clear()
    return _solve_all(context, OfferedVersions(releases, problem, held), hashes)


def _held(context: Context, problem: Problem) -> dict[str, Distribution]:
    """Return the Python projects that the recipe's dependencies install, and that stay.

    One that comes with Python gives way to a pin that is built from source. Raises UnsolvableError
    if the project says how to get any other.
    """
    held, choices = held_distributions(context, problem), problem.choices
    asked = {project_name(parse_requirement(text).name) for text in problem.request.packages}
    for name in sorted(held.keys() & (asked | choices.packages.keys())):
        choice, holding = choices.of(name), held[name].holding
        if holding.recipe.name == PYTHON and (choices.wants_source(name) or choice.source):
            del held[name]
        elif choice not in (PinChoice(), PinChoice(no_binary=False)):
            said = f"the project says how to get {name}, but a recipe installs that already"
            raise UnsolvableError(said, [holding], "remove those keys, or do without that recipe")
    return held


def _staying(problem: Problem, hashes: Mapping[str, set[str]]) -> Iterator[Pin]:
    """Yield the earlier pins that nothing in the recipe itself speaks against."""
    if problem.refresh:
        return
    bounds = defaultdict(list)
    for wanted in map(parse_requirement, (*problem.request.packages, *problem.request.prefer)):
        bounds[project_name(wanted.name)].append(wanted.specifier)
    for name, pin in problem.preferred.items():
        fits = all(bound.contains(pin.version, prereleases=True) for bound in bounds[name])
        is_allowed = pin.sha256.lower() in hashes.get(name, [pin.sha256.lower()])
        # A source is looked up each time, as a wheel may have come for it.
        is_wheel = not (is_sdist(pin) or problem.choices.wants_source(name))
        choice = problem.choices.of(name)
        if fits and is_allowed and is_wheel and pin.index == choice.index and not choice.source:
            yield pin


def _solve_all(
    context: Context, index: OfferedVersions, hashes: Mapping[str, set[str]]
) -> Solution:
    """Choose the pins, check them, and choose the tools that build those which are sources."""
    solution = _solve(context, index)
    for pin in solution.pins:
        _require_same_index(index, pin)
    if hashes:
        _require_hashes(index, solution, hashes)
    problem, chosen = index.problem, {pin.name: pin for pin in solution.pins}
    warnings = [
        f"no-binary names {name}, which no pin needs"
        for name, choice in problem.choices.packages.items()
        if choice.no_binary and name not in chosen
    ]
    failures = []
    for name in sorted(name for name, pin in chosen.items() if is_sdist(pin)):
        try:
            chosen[name], more = with_build_tools(context, index, chosen[name], chosen, _solve)
            warnings += more
        except UnsolvableError as error:
            failures.append(error)
    if failures:
        held = [holding for error in failures for holding in error.held]
        raise UnsolvableError("\n".join(map(str, failures)), held, failures[0].hint)
    return msgspec.structs.replace(
        solution, pins=list(chosen.values()), warnings=[*solution.warnings, *warnings]
    )


def _solve(context: Context, index: OfferedVersions) -> Solution:
    problem = index.problem
    wanted = index.taken(map(parse_requirement, problem.request.packages))
    bounds = index.taken(map(parse_requirement, problem.request.prefer))
    chosen = _choose(context, index, wanted, bounds)
    # Only if uv gives up a version that it has tried may it want another of a preferred pin.
    if index.releases.assumed and not index.tried <= chosen.items():
        raise UnsolvableError("an earlier pin may have to move")
    askers = _askers(index, wanted, chosen)
    warnings = [f"{problem.name}: {text}" for text in _unknown_extras(index, askers, chosen)]
    own = [index.of(name)[chosen[name]] for name in askers if name not in index.held]
    used = [
        index.held[name].used_as(name, "pypi", str(_joined(r for _, r in askers[name])))
        for name in askers
        if name in index.held
    ]
    notes = {r.name: ", ".join(_surprises(index, r, askers[r.name], bounds)) for r in own}
    needed_by = {name: {chain[-1] for chain, _ in askers[name] if chain[1:]} for name in askers}
    local: tuple[str, ...] = ()
    if grouped := problem.choices.grouped:
        shipped = map(parse_requirement, set(problem.request.packages).difference(grouped))
        local = tuple(sorted(askers.keys() - _askers(index, index.taken(shipped), chosen).keys()))
    pins = [index.releases.pin(release) for release in own]
    return Solution(pins, used, notes, needed_by, warnings, local)


def _require_same_index(index: OfferedVersions, pin: Pin) -> None:
    """Raise UnsolvableError if `pin` would replace a file that was locked from another index.

    A lock file holds no address, so this is the only sign that it was made with other settings.
    """
    earlier = index.problem.preferred.get(pin.name)
    if not earlier or earlier.sha256.lower() == pin.sha256 or index.has_own_source(pin.name):
        return
    if earlier.file == pin.file or not index.releases.lists(earlier):
        raise UnsolvableError(
            f"{earlier.file} was locked, and the indexes now lack it or give other bytes for it",
            hint="if it came from another index, add that to the settings; to take what these "
            f"indexes have, give --update {pin.name}",
        )


def _require_hashes(
    index: OfferedVersions, solution: Solution, hashes: Mapping[str, set[str]]
) -> None:
    """Raise UnsolvableError unless `hashes` allow every chosen file, as pip's hash mode does."""
    for pin in solution.pins:
        if pin.name not in hashes and not index.has_own_source(pin.name):
            raise UnsolvableError(
                f"{pin.name} {pin.version} is needed, and has no entry in the table of hashes",
                hint="add one; or remove that table, and rely on the digests of the lock file",
            )
    held = (index.held[used.name].holding.pin for used in solution.held if not used.through)
    for pin in (*solution.pins, *filter(None, held)):
        if pin.name in hashes and pin.sha256.lower() not in hashes[pin.name]:
            raise UnsolvableError(
                f"{pin.file} has the SHA-256 {pin.sha256}, which the key hashes does not allow",
                hint="check that the settings name the index which the hashes were made for",
            )


def _choose(
    context: Context, index: OfferedVersions, wanted: list[Requirement], bounds: list[Requirement]
) -> dict[str, Version]:
    problem = index.problem
    preferred = {name: pin.version for name, pin in problem.preferred.items()}
    wanted = [r for r in wanted if not r.url]
    asked = list(map(plain, wanted)), [f"{r.name}{r.specifier}" for r in bounds], preferred
    while wanted:
        try:
            chosen = choose_versions(context, index, python_release(problem.platform), *asked)
        except UnsolvableError as error:
            if not index.has_grown():
                raise _explained(context, index, wanted, str(error)) from None
        else:
            if not index.has_grown():
                return chosen
    return {}


def _explained(
    context: Context, index: OfferedVersions, wanted: list[Requirement], said: str
) -> UnsolvableError:
    """Return uv's error `said`, with why releases are unusable and which installed ones clash."""
    in_the_way = [held.holding for name, held in index.held.items() if index.refuses_held(name)]
    lines = [said, *(f"{release}: {why}" for release, why in sorted(index.unusable.items()))]
    lines += exact_pin_conflicts(context, index, wanted)
    for name, bounds in index.met_only_by_wheels():
        lines.append(f"{name}{bounds} has no source distribution; give its pin no-binary = false")
    hint = ""
    for asked in wanted:
        name, bounds = project_name(asked.name), asked.specifier
        if name in index.held or index.has_own_source(name) or any(bounds.filter(index.of(name))):
            continue
        if pythons := index.releases.pythons_with_wheels(name, bounds):
            lines.append(f"{name}{bounds} has wheels only for Python {', '.join(pythons)}")
            hint = f'loosen that, or write python = "{pythons[-1]}" in store.toml'
    return UnsolvableError("\n".join(lines), in_the_way, hint)


def _askers(
    index: OfferedVersions, wanted: list[Requirement], chosen: Mapping[str, Version]
) -> _Askers:
    """Map each needed PyPI package to the requirements on it, each with the chain leading there.

    Raises UnsolvableError for a package that is required by URL, unless a dependency installs it.
    """
    askers: _Askers = defaultdict(list)
    chains: dict[tuple[str, str], tuple[str, ...]] = {}

    def parts(requirements: list[Requirement], chain: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Each project whose needs must be followed: plain, and with each of its extras."""
        for requirement in requirements:
            name = project_name(requirement.name)
            if requirement.url and name not in index.held:
                raise UnsolvableError(
                    f"{' -> '.join(chain)} needs {name} by its address, "
                    "which a lock file cannot hold",
                    hint=f"make {name} a pin of the project, with git or url; or write a recipe "
                    f"py3-{name} for that source, and add it to requires",
                )
            askers[name].append((chain, requirement))
            for extra in ("", *map(project_name, requirement.extras)):
                if not requirement.url and (extra or name not in index.held):
                    chains.setdefault((name, extra), (*chain, name))
                    yield name, extra

    def needs(part: tuple[str, str]) -> Iterator[tuple[str, str]]:
        name, extra = part
        requires = index.metadata_of(name, chosen[name]).requires
        always = index.taken(requires)
        needed = [r for r in index.taken(requires, [extra]) if not extra or r not in always]
        return parts(needed, chains[part])

    nearest_first(parts(wanted, (index.problem.name,)), needs)
    return askers


def _unknown_extras(
    index: OfferedVersions, askers: _Askers, chosen: Mapping[str, Version]
) -> Iterable[str]:
    for name in sorted(askers.keys() & chosen.keys()):
        known = index.metadata_of(name, chosen[name]).extras
        asked = {project_name(extra) for _, r in askers[name] for extra in r.extras}
        for extra in sorted(asked - known):
            guess = suggest(extra, known, "nothing is added for it")
            yield f"{name} {chosen[name]} has no extra named {extra}; {guess}"


def _surprises(
    index: OfferedVersions,
    release: PypiRelease,
    askers: list[tuple[tuple[str, ...], Requirement]],
    bounds: list[Requirement],
) -> Iterator[str]:
    if not release.file.is_wheel:
        yield "built from source"
    if release.file.is_yanked:
        yield "yanked by its authors"
    if release.version.is_prerelease:
        yield "a pre-release"
    direct = [r for chain, r in askers if len(chain) == 1]
    allowed = _joined([*direct, *(r for r in bounds if project_name(r.name) == release.name)])
    releases = index.of(release.name)
    listed = (version for version, other in releases.items() if not other.file.is_yanked)
    newest = max(allowed.filter(listed), default=release.version)
    if direct and newest > release.version:
        if releases[newest].lacks_wheel:
            why = "it has no wheel for this platform"
        else:
            why = index.metadata_of(release.name, newest).unusable or "it does not fit the rest"
        yield f"not {newest}, as {why}"


def _joined(requirements: Iterable[Requirement]) -> SpecifierSet:
    return SpecifierSet(",".join(str(r.specifier) for r in requirements))
