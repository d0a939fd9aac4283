"""Find the Python projects that a recipe's dependencies install, from any registry."""

import re
from typing import NamedTuple

from packaging.metadata import parse_email

from derivations.plan.already_installed_packages import Holding
from derivations.recipes.lockfile import Pin, Used
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name, upstream_version
from derivations.recipes.recipe import Registry
from derivations.recipes.registries import rules_of
from store.base import disk
from store.context import Context, map_threads
from store.errors import StoreError
from store.fetch.downloads import downloads_for
from store.objects.file_digest_cache import ScannedFiles
from store.registries.cached_lookups import read_note, write_note
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS
from store.registries.interface import registry_named
from store.registries.solver_types import Problem

_METADATA = re.compile(
    r".*/(?:site|dist)-packages/[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)"
)
_NAMED = re.compile(r"-packages/([^-/]+)-([0-9][^-/]*)\.dist-info/")


class Distribution(NamedTuple):
    """A Python project that a dependency installs. `holding` is the package that contains it.

    `version` is the one that Python sees, which may differ from the package's.
    """

    version: str
    registry: Registry
    holding: Holding

    def used_as(self, name: str, registry: Registry, needs: str = "") -> Used:
        """Return the lock file entry saying that a dependency supplies this Python project.

        The lock file is for `registry`, which calls the project `name`. `needs` are the versions
        that would do as well.
        """
        through = None if registry == self.registry else (self.registry, self.holding.name)
        return Used(name, self.holding.version, needs, through)


def held_distributions(context: Context, problem: Problem) -> dict[str, Distribution]:
    """Return the Python projects that the recipe's dependencies install, by their PyPI names.

    A conda or Debian package is read to learn which it contains, unless it is of the registry being
    solved, whose solver knows it already.
    """
    foreign = [
        (registry, holding, holding.pin)
        for (registry, _), holding in problem.held.items()
        if registry != problem.request.registry
        and holding.pin
        and registry_named(registry).likely_python_project(holding.pin)
    ]
    listings = map_threads(
        context,
        lambda item: _projects_in(context, item[0], item[2], problem.platform),
        foreign,
        PARALLEL_DOWNLOADS,
    )
    found = {}
    for (registry, holding, pin), listing in zip(foreign, listings, strict=True):
        for name, version in listing:
            # A package built without its version control system calls itself 0.0.0.
            known = version if version.strip("0.") else upstream_version(pin.version)
            found[name] = Distribution(known, registry, holding)
    for (registry, name), holding in problem.held.items():
        if rules_of(registry).names_python_projects:
            found[name] = Distribution(holding.version, registry, holding)
    return found


def _projects_in(
    context: Context, of: Registry, pin: Pin, platform: Platform
) -> list[tuple[str, str]]:
    """Return the name and version of each Python project that a package installs."""
    registry, label = registry_named(of), pin.file.rpartition("/")[2]
    key = "python projects", pin.sha256.lower()
    if (known := read_note(context, key, list[tuple[str, str]])) is not None:
        return known
    if projects := _projects_by_names(registry.listed_files(context, pin)):
        write_note(context, key, projects)
        return projects
    urls = registry.pin_addresses(context, pin)
    hint = "run `store lock` for the recipe that pins it"
    try:
        file = downloads_for(context).get(pin.sha256.lower(), urls, label, hint)
    except StoreError as error:
        if error.reason != "gone":
            raise
        # A registry may delete a superseded file, while the store path made from it lives on.
        name = project_name(registry.likely_python_project(pin))
        context.reporter.warn(f"{label} is no longer served; it is taken to hold Python's {name}")
        return [(name, "")]
    with context.store.scratch() as scratch:
        registry.unpack(file, directory := f"{scratch}/package", label, platform, ScannedFiles())
        found = [
            parse_email(disk.read_bytes(entry.path))[0]
            for entry in disk.walk(directory)
            if _METADATA.fullmatch(entry.path) and entry.is_file(follow_symlinks=False)
        ]
    projects = [(project_name(f["name"]), f.get("version", "")) for f in found if f.get("name")]
    write_note(context, key, projects)
    return projects


def _projects_by_names(paths: list[str]) -> list[tuple[str, str]]:
    """Return what the names of the metadata directories in `paths` say, if all have a version."""
    found = [_NAMED.search(path) for path in paths if _METADATA.fullmatch(f"/{path}")]
    return [(project_name(own[1]), own[2]) for own in found if own] if all(found) else []
