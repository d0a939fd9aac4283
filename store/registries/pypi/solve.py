"""Solve PyPI packages with uv, for a platform's Python and glibc, whatever this machine has."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from derivations.errors import suggest
from derivations.recipes.lockfile import Pin
from derivations.recipes.python_names_and_markers import (
    applies,
    project_name,
    python_release,
    upstream_version,
)
from derivations.recipes.recipe import Import
from derivations.recipes.registries.pypi import is_sdist
from derivations.walk import nearest_first
from store.context import Context
from store.registries.pypi.releases import Metadata, PypiRelease, PypiReleases
from store.registries.pypi.uv_process import choose_versions
from store.registries.python_distributions import Distribution, held_distributions
from store.registries.solver_types import Problem, Solution, UnsolvableError

# What asks for each package: a chain of names from the recipe down, and the last one's words.
_Askers = dict[str, list[tuple[tuple[str, ...], Requirement]]]


def solve_pypi(context: Context, problem: Problem) -> Solution:
    """Choose the PyPI files for a recipe's requirements. Raises UnsolvableError.

    It first tries without the index pages of the pins that stay. If that leads to any conflict, it
    solves again with all pages, so the result is that of an index which has not changed.
    """
    held = held_distributions(context, problem)
    given = problem.request.hashes.items()
    hashes = {project_name(name): set(map(str.lower, digests)) for name, digests in given}
    releases = PypiReleases(context, problem.platform, hashes)
    for pin in _staying(problem, hashes):
        if pin.name not in held:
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
        if fits and is_allowed and not is_sdist(pin):
            yield pin


def _solve_all(
    context: Context, index: "OfferedVersions", hashes: Mapping[str, set[str]]
) -> Solution:
    """Choose the pins, check them, and choose the tools that build those which are sources."""
    solution = _solve(context, index)
    for pin in solution.pins:
        _require_same_index(index, pin)
    if hashes:
        _require_hashes(index, solution, hashes)
    pins, warnings = [], list(solution.warnings)
    for pin in solution.pins:
        tools = _build_tools(context, index, pin, solution.pins) if is_sdist(pin) else Solution([])
        build = tuple(sorted(tools.pins, key=lambda tool: tool.name))
        programs = _programs(context, index, pin) if is_sdist(pin) else ()
        pins.append(msgspec.structs.replace(pin, build=build, programs=programs))
        warnings += tools.warnings
    return msgspec.structs.replace(solution, pins=pins, warnings=warnings)


def _solve(context: Context, index: "OfferedVersions") -> Solution:
    problem = index.problem
    wanted = index.taken(map(parse_requirement, problem.request.packages))
    bounds = index.taken(map(parse_requirement, problem.request.prefer))
    chosen = _choose(context, index, wanted, bounds)
    # Only if uv gives up a version that it has tried may it want another of a preferred pin.
    if index.releases.assumed and not index.tried <= chosen.items():
        raise UnsolvableError("an earlier pin may have to move")
    askers = _askers(index, wanted, chosen)
    warnings = [f"{problem.name}: {text}" for text in _unknown_extras(index, askers, chosen)]
    own = [index.releases.of(name)[chosen[name]] for name in askers if name not in index.held]
    used = [
        index.held[name].used_as(name, "pypi", str(_joined(r for _, r in askers[name])))
        for name in askers
        if name in index.held
    ]
    notes = {r.name: ", ".join(_surprises(index, r, askers[r.name], bounds)) for r in own}
    needed_by = {name: {chain[-1] for chain, _ in askers[name] if chain[1:]} for name in askers}
    return Solution(
        [index.releases.pin(release) for release in own], used, notes, needed_by, warnings
    )


def _require_same_index(index: "OfferedVersions", pin: Pin) -> None:
    """Raise UnsolvableError if `pin` would replace a file that was locked from another index.

    A lock file holds no address, so this is the only sign that it was made with other settings.
    """
    earlier = index.problem.preferred.get(pin.name)
    if not earlier or earlier.sha256.lower() == pin.sha256:
        return
    if earlier.file == pin.file or not index.releases.lists(earlier):
        raise UnsolvableError(
            f"{earlier.file} was locked, and the indexes now lack it or give other bytes for it",
            hint="if it came from another index, add that to the settings; to take what these "
            f"indexes have, give --update {pin.name}",
        )


def _require_hashes(
    index: "OfferedVersions", solution: Solution, hashes: Mapping[str, set[str]]
) -> None:
    """Raise UnsolvableError unless `hashes` allow every chosen file, as pip's hash mode does."""
    for pin in solution.pins:
        if pin.name not in hashes:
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


def _programs(context: Context, index: "OfferedVersions", pin: Pin) -> tuple[str, ...]:
    """Return those build requirements of the source distribution `pin` that call for programs."""
    needs = index.metadata_of(pin.name, Version(pin.version)).build_requires
    names = {project_name(r.name) for r in needs if applies(r, index.problem.platform)}
    return tuple(sorted(names & context.catalogue.system("python", ()).tools.keys()))


def _build_tools(
    context: Context, index: "OfferedVersions", pin: Pin, pins: Sequence[Pin]
) -> Solution:
    """Choose the wheels that are needed to build the source distribution `pin`.

    What the recipe's dependencies install is reused, and the versions of `pins` are preferred.
    """
    problem = index.problem
    needs = index.metadata_of(pin.name, Version(pin.version)).build_requires
    omit = (*problem.request.omit, *context.catalogue.system("python", ()).meets, *index.held)
    earlier = problem.preferred[pin.name].build if pin.name in problem.preferred else ()
    # One that is given by its address keeps that, and is refused.
    needed = (r for r in needs if applies(r, problem.platform))
    texts = tuple(f"{_plain(r)} @ {r.url}" if r.url else _plain(r) for r in needed)
    tools = msgspec.structs.replace(
        problem,
        name=f"the build of {pin.name}",
        request=Import("pypi", texts, omit),
        preferred={other.name: other for other in (*earlier, *pins)},
    )
    try:
        return _solve(context, OfferedVersions(index.releases, tools, {}, wheels_only=True))
    except UnsolvableError as error:
        raise UnsolvableError(
            f"{pin.name} {pin.version} is built from source, and no wheels can build it:\n{error}",
            hint=f"write a recipe py3-{pin.name} for it, and add that to requires",
        ) from None


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text.strip())
    except InvalidRequirement:
        hint = 'write one requirement as pip takes it, such as "rich>=14" or "rich==14.1.0"'
        raise UnsolvableError(f"{text!r} is not a requirement", hint=hint) from None


class OfferedVersions:
    """The versions of PyPI packages that the solver uv may choose from.

    A package that the recipe's dependencies already install (`held`) has only that version. As in
    pip, a yanked release is offered only once something asks for exactly that one. So is a release
    whose wheels are all for other platforms, once something asks for what no wheel gives. The offer
    can thus grow while uv reads it.
    """

    def __init__(
        self,
        releases: PypiReleases,
        problem: Problem,
        held: Mapping[str, Distribution],
        wheels_only: bool = False,
    ) -> None:
        self.releases, self.problem, self.held = releases, problem, held
        self._wheels_only = wheels_only
        self._omit = set(map(project_name, problem.request.omit))
        self._bounds: dict[str, set[SpecifierSet]] = defaultdict(set)
        self._extras: dict[str, set[str]] = defaultdict(set)
        self._given: dict[str, object] = {}
        self.tried: set[tuple[str, Version]] = set()
        # Each release that uv asked about and cannot use, with the reason.
        self.unusable: dict[str, str] = {}

    def taken(
        self, requirements: Iterable[Requirement], extras: Collection[str] = ()
    ) -> list[Requirement]:
        """Return the `requirements` that apply on the platform and that the recipe does not omit.

        They are also remembered, as they may make further versions available to uv.
        """
        platform = self.problem.platform
        taken = [
            requirement
            for requirement in requirements
            if project_name(requirement.name) not in self._omit
            and applies(requirement, platform, extras)
        ]
        for requirement in taken:
            self._bounds[project_name(requirement.name)].add(requirement.specifier)
            self._extras[project_name(requirement.name)].update(
                map(project_name, requirement.extras)
            )
        return taken

    def versions(self, name: str) -> list[Version]:
        self._given[name] = self._state(name)
        return self._versions(name)

    def metadata(self, name: str, version: Version) -> str:
        """Return the METADATA file that uv gets, with the platform's markers already applied."""
        self.tried.add((name, version))
        found = self.metadata_of(name, version)
        if found.unusable:
            self.unusable[f"{name} {version}"] = found.unusable
            return "not valid"
        lines = ["Metadata-Version: 2.3", f"Name: {name}", f"Version: {version}"]
        always = self.taken(found.requires)
        # What a held package always needs, its own recipe has seen to.
        lines += [
            f"Requires-Dist: {_plain(r)}" for r in always if not r.url and name not in self.held
        ]
        for extra in sorted(self._extras[name] & found.extras):
            more = [r for r in self.taken(found.requires, [extra]) if r not in always and not r.url]
            lines.append(f"Provides-Extra: {extra}")
            lines += [f'Requires-Dist: {_plain(r)} ; extra == "{extra}"' for r in more]
        return "\n".join(lines) + "\n"

    def metadata_of(self, name: str, version: Version) -> Metadata:
        """Return a release's metadata. That of an installed package is read only for its extras."""
        if name not in self.held:
            return self.releases.metadata(self.releases.of(name)[version])
        release = self._extras[name] and self.releases.of(name).get(Version(version.public))
        return self.releases.metadata(release)._replace(unusable="") if release else Metadata()

    def refuses_held(self, name: str) -> bool:
        """Return whether a requirement seen so far excludes the installed version of `name`."""
        return any(
            not bounds.contains(_held_version(name, self.held[name]), prereleases=True)
            for bounds in self._bounds[name]
        )

    def has_grown(self) -> bool:
        """Return whether versions or extras were added since uv asked, so it must run again."""
        given, self._given = self._given, {}
        return any(self._state(name) != state for name, state in list(given.items()))

    def _state(self, name: str) -> object:
        return self._versions(name), frozenset(self._extras[name])

    def _versions(self, name: str) -> list[Version]:
        if name in self.held:
            return [_held_version(name, self.held[name])]
        releases = self.releases.of(name).values()
        asked = list(self._bounds[name])
        usual = [r.version for r in releases if not (r.file.is_yanked or r.lacks_wheel)]
        unmet = [bounds for bounds in asked if not any(map(bounds.contains, reversed(usual)))]
        exact = [b for bounds in asked for b in bounds if re.fullmatch("===?[^*]+", str(b))]
        earlier = self.problem.preferred.get(name)

        def is_offered(release: PypiRelease) -> bool:
            if self._wheels_only and not release.file.is_wheel:
                return False
            if earlier and earlier.file == release.file.name:
                return True
            if release.file.is_yanked:
                return any(release.version in bound for bound in exact)
            return not release.lacks_wheel or any(release.version in bounds for bounds in unmet)

        return [release.version for release in releases if is_offered(release)]


def _choose(
    context: Context, index: OfferedVersions, wanted: list[Requirement], bounds: list[Requirement]
) -> dict[str, Version]:
    problem = index.problem
    preferred = {name: pin.version for name, pin in problem.preferred.items()}
    wanted = [r for r in wanted if not r.url]
    asked = list(map(_plain, wanted)), [f"{r.name}{r.specifier}" for r in bounds], preferred
    while wanted:
        try:
            chosen = choose_versions(context, index, python_release(problem.platform), *asked)
        except UnsolvableError as error:
            if not index.has_grown():
                raise _explained(index, str(error)) from None
        else:
            if not index.has_grown():
                return chosen
    return {}


def _explained(index: OfferedVersions, said: str) -> UnsolvableError:
    """Return uv's error `said`, with why releases are unusable and which installed ones clash."""
    in_the_way = [held.holding for name, held in index.held.items() if index.refuses_held(name)]
    lines = [said, *(f"{release}: {why}" for release, why in sorted(index.unusable.items()))]
    return UnsolvableError("\n".join(lines), in_the_way)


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
                    hint=f"write a recipe py3-{name} for that source, and add it to requires",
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
    releases = index.releases.of(release.name)
    listed = (version for version, other in releases.items() if not other.file.is_yanked)
    newest = max(allowed.filter(listed), default=release.version)
    if direct and newest > release.version:
        if releases[newest].lacks_wheel:
            why = "it has no wheel for this platform"
        else:
            why = index.metadata_of(release.name, newest).unusable or "it does not fit the rest"
        yield f"not {newest}, as {why}"


def _held_version(name: str, held: Distribution) -> Version:
    for text in (held.version, upstream_version(held.version)):
        try:
            return Version(text)
        except InvalidVersion:
            continue
    raise UnsolvableError(
        f"{held.version} is not a version that PyPI knows",
        [held.holding],
        f'give one in that recipe, as in provides.pypi = ["{name}==1.0"]',
    )


def _joined(requirements: Iterable[Requirement]) -> SpecifierSet:
    return SpecifierSet(",".join(str(r.specifier) for r in requirements))


def _plain(requirement: Requirement) -> str:
    """Return the requirement without its marker."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}{requirement.specifier}"
