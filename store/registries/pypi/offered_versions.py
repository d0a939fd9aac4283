"""Decide which versions of each PyPI package uv may choose from, and what it is told of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from derivations.recipes.python_names_and_markers import (
    applies,
    project_name,
    upstream_version,
)
from store.registries.installed_python_packages import Distribution
from store.registries.pypi.choose_release_files import Metadata, PypiRelease, PypiReleases
from store.registries.pypi.requirements import plain
from store.registries.solver_types import Problem, UnsolvableError


class OfferedVersions:
    """The versions of PyPI packages that the solver uv may choose from.

    A package that the recipe's dependencies already install (`held`) has only that version. As in
    pip, a yanked release is offered only once something asks for exactly that one. So is a release
    whose wheels are all for other platforms, once something asks for what no wheel gives. The offer
    can thus grow while uv reads it.

    With `own_tools`, it offers what a build can use: those releases, and otherwise only wheels.
    """

    def __init__(
        self,
        releases: PypiReleases,
        problem: Problem,
        held: Mapping[str, Distribution],
        own_tools: Mapping[str, PypiRelease] | None = None,
    ) -> None:
        self.releases, self.problem, self.held = releases, problem, held
        self._own_tools = own_tools
        self.of = cache(self._releases_of)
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
            Requirement(plain(requirement)) if self._is_settled(requirement) else requirement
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

    def has_own_source(self, name: str) -> bool:
        return bool(self.problem.choices.of(name).source)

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
            f"Requires-Dist: {plain(r)}" for r in always if not r.url and name not in self.held
        ]
        for extra in sorted(self._extras[name] & found.extras):
            more = [r for r in self.taken(found.requires, [extra]) if r not in always and not r.url]
            lines.append(f"Provides-Extra: {extra}")
            lines += [f'Requires-Dist: {plain(r)} ; extra == "{extra}"' for r in more]
        return "\n".join(lines) + "\n"

    def metadata_of(self, name: str, version: Version) -> Metadata:
        """Return a release's metadata. That of an installed package is read only for its extras."""
        if name not in self.held:
            return self.releases.metadata(self.of(name)[version])
        release = self._extras[name] and self.releases.of(name, True).get(Version(version.public))
        return self.releases.metadata(release)._replace(unusable="") if release else Metadata()

    def refuses_held(self, name: str) -> bool:
        """Return whether a requirement seen so far excludes the installed version of `name`."""
        return any(
            not bounds.contains(held_version(name, self.held[name]), prereleases=True)
            for bounds in self._bounds[name]
        )

    def met_only_by_wheels(self) -> list[tuple[str, SpecifierSet]]:
        """Return the requirements seen so far that fail because `no-binary` refuses wheels."""
        if self._own_tools is not None:
            return []
        return [
            (name, bounds)
            for name in sorted(self._bounds.keys() - self.held.keys())
            if self.problem.choices.wants_source(name)
            for bounds in sorted(self._bounds[name], key=str)
            if not any(bounds.filter(self.of(name)))
            and any(bounds.filter(self.releases.of(name, for_build=True)))
        ]

    def has_grown(self) -> bool:
        """Return whether versions or extras were added since uv asked, so it must run again."""
        given, self._given = self._given, {}
        return any(self._state(name) != state for name, state in list(given.items()))

    def _is_settled(self, requirement: Requirement) -> bool:
        """Return whether it has an address, and the project's own pin says where it comes from."""
        return bool(requirement.url) and self.has_own_source(project_name(requirement.name))

    def _releases_of(self, name: str) -> dict[Version, PypiRelease]:
        if self._own_tools is None:
            return self.releases.of(name)
        wheels = {v: r for v, r in self.releases.of(name, True).items() if r.file.is_wheel}
        own = self._own_tools.get(name)
        return wheels | {own.version: own} if own else wheels

    def _state(self, name: str) -> object:
        return self._versions(name), frozenset(self._extras[name])

    def _versions(self, name: str) -> list[Version]:
        if name in self.held:
            return [held_version(name, self.held[name])]
        releases = self.of(name).values()
        asked = list(self._bounds[name])
        usual = [r.version for r in releases if not (r.file.is_yanked or r.lacks_wheel)]
        unmet = [bounds for bounds in asked if not any(map(bounds.contains, reversed(usual)))]
        exact = [b for bounds in asked for b in bounds if re.fullmatch("===?[^*]+", str(b))]
        earlier = self.problem.preferred.get(name)

        def is_offered(release: PypiRelease) -> bool:
            if earlier and earlier.file == release.file.name:
                return True
            if release.file.is_yanked:
                return any(release.version in bound for bound in exact)
            return not release.lacks_wheel or any(release.version in bounds for bounds in unmet)

        return [release.version for release in releases if is_offered(release)]


def held_version(name: str, held: Distribution) -> Version:
    """Return the version of a package that a dependency installs. Raises UnsolvableError."""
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
