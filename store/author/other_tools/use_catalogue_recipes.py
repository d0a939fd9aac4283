"""Fit another tool's list of packages to the catalogue: to its Python, and its GPU recipes."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.match_extensions_to_variants import versions_on
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.project import PROJECT_FILE
from derivations.recipes.project_pin_tables import PYTHON, PinSpec
from derivations.recipes.python_names_and_markers import project_name, upstream_version
from derivations.recipes.python_versions import pythons_of
from store.author.other_tools.conda_specs import allows_file
from store.author.other_tools.requested_packages import (
    CONDA_PINS,
    AskedConda,
    AskedPin,
    PackageList,
)
from store.registries.interface import registry_named


class _Brought(NamedTuple):
    """What a recipe and its dependencies install: versions of Python packages, and conda's pins.

    `replaceable` are those that come with Python, and so give way to a pin built from source.
    """

    python: dict[str, str]
    conda: dict[str, Pin]
    replaceable: set[str]


class _Obstacle(NamedTuple):
    """Why a recipe does not fit another tool's file, and what the user can change."""

    cause: str
    way_out: str


def offered_pythons(catalogue: Catalogue, platform: Platform) -> list[str]:
    """Return the Pythons that a project on `platform` can have: its own, and then the nearest."""
    recipes = [r for r in catalogue.recipe(PYTHON).versions.values() if platform.takes(r.platform)]
    minors = {int(python[2:]) for recipe in recipes for python in pythons_of(recipe)}
    own = int(platform.python[2:])
    return [f"3.{n}" for n in sorted(minors | {own}, key=lambda n: (abs(n - own), -n))]


def leave_out_pythons_own(
    catalogue: Catalogue, found: PackageList, python_pins: Sequence[Pin] | None
) -> None:
    """Drop each requirement for another version of a package that comes with our Python.

    A list that a tool has exported names all of those, and could otherwise never be locked.
    `python_pins` stand for the lock file of Python itself, unless they are None.
    """
    brought = _brought(catalogue, found.platform, [PYTHON], python_pins)
    for asked, version in list(_clashes(found, brought)):
        why = f"the catalogue's {PYTHON} brings {version}"
        if isinstance(asked, AskedPin):
            found.pins.remove(asked)
            pin = f'{asked.name} = {{ version = "{asked.spec.version}", no-binary = true }}'
            why += f"; to build your version from source in its place, add {pin} under [pypi]"
        else:
            found.conda.remove(asked)
        found.leave_out(asked.where, _text(asked), why)


def take_gpu_recipes(catalogue: Catalogue, found: PackageList) -> tuple[list[str], list[str]]:
    """Return the recipes to use for those Python packages that the catalogue has for GPUs too.

    The second list has the extensions, such as torchvision. A project does not list them, as their
    pins follow whichever variant it lists. The pins stay, so that locking checks their bounds. A
    recipe that does not fit is only offered.
    """
    packages: list[str] = []
    extensions: list[str] = []
    for name in dict.fromkeys(pin.name for pin in found.pins if found.applies(pin.spec.marker)):
        if not gpu_variants(catalogue, f"py3-{name}"):
            continue
        base = _base_of(catalogue, found.platform, name)
        variants = " or ".join(gpu_variants(catalogue, f"py3-{base}"))
        also = f" and in the requires of {CONDA_PINS}" if found.conda else ""
        choices = f"for a GPU, write {variants} there{also}, or several for each host to choose"
        listed = _fitting_recipe(catalogue, found, base)
        if isinstance(listed, _Obstacle):
            found.notes.append(
                f"{_not_taken(base, listed.cause)}. Locking may download gigabytes for another "
                f"{base}, with GPU libraries that you may not need. To get the catalogue's, "
                f"{listed.way_out}, and add py3-{base} to `packages` in {PROJECT_FILE}; {choices}"
            )
            if base != name:
                found.notes.append(_not_taken(name, f"that recipe needs the catalogue's {base}"))
            continue
        if base != name:
            extension = _fitting_recipe(catalogue, found, name, listed)
            if isinstance(extension, _Obstacle):
                found.notes.append(_not_taken(name, extension.cause))
                continue
            extensions.append(extension)
        packages.append(listed)
        found.notes.append(
            f"{base} is the catalogue's {listed} in `packages`, for the CPU; {choices}"
        )
    return list(dict.fromkeys(packages)), extensions


def _not_taken(name: str, cause: str) -> str:
    return f"the project does not get the catalogue's py3-{name}, because {cause}"


def _base_of(catalogue: Catalogue, platform: Platform, name: str) -> str:
    """Return the Python package that `name` is an extension of, or else `name` itself."""
    file = catalogue.recipe(f"py3-{name}")
    recipe = file.choose(platform) or file.versions[file.default]
    required = (text.partition("@")[0] for text in recipe.requires)
    base = next((other for other in required if gpu_variants(catalogue, other)), "")
    return _base_of(catalogue, platform, base.removeprefix("py3-")) if base else name


def _fitting_recipe(
    catalogue: Catalogue, found: PackageList, name: str, *beside: str
) -> str | _Obstacle:
    """Return the recipe for the Python package `name`, or else why none can be used.

    `beside` are recipes that the project lists, and that settle versions of its dependencies.
    """
    file, platform = catalogue.recipe(f"py3-{name}"), found.platform
    specs = [pin.spec for pin in found.pins if pin.name == name and found.applies(pin.spec.marker)]
    is_placed = any(spec.own_source or spec.index for spec in specs)
    if is_placed or found.demands or name in found.hashes or found.builds_from_source(name):
        way_out = "remove the index, address, hash or no-binary that applies to it"
        return _Obstacle(f"the file says where {name} comes from", way_out)
    if other := next((asked.name for asked in found.conda if name in asked.name), ""):
        way_out = f"take {other} out of {CONDA_PINS}"
        return _Obstacle(f"the file also takes {other} from conda", way_out)
    usual, recipes = file.choose(platform), versions_on(platform, file)
    fitting = [r for r in recipes if all(_allows(spec, r.version) for spec in specs)]
    if not fitting:
        versions = ", ".join(recipe.version for recipe in recipes) or "no version"
        cause = f"that recipe has {versions} for {platform.name} with Python {platform.python}"
        if not recipes:
            return _Obstacle(cause, "choose another platform or Python")
        return _Obstacle(cause, f"allow one of those versions of {name} under [pypi]")
    text = fitting[0].name if fitting[0] == usual else f"{fitting[0].name}@{fitting[0].version}"
    brought = _brought(catalogue, platform, [text, *beside], found.python_pins)
    for asked, version in _clashes(found, brought):
        cause = f"that recipe brings {version}, and {asked.where} asks for {_text(asked)}"
        place = "under [pypi]" if isinstance(asked, AskedPin) else f"in {CONDA_PINS}"
        return _Obstacle(cause, f"allow {version} {place}")
    return text


def _brought(
    catalogue: Catalogue,
    platform: Platform,
    names: Sequence[str],
    python_pins: Sequence[Pin] | None,
) -> _Brought:
    """Return what the first of `names` brings, by the catalogue's lock files.

    Those for the platform's own Python stand for any.
    """
    graph = Graph(catalogue, names, platform.name).settled(names)[0]
    brought = _Brought({}, {}, set())
    for file, recipe in graph.ordered([graph.choose(names[0])], "run"):
        if recipe.backend:
            brought.python[recipe.name.removeprefix("py3-")] = recipe.version
        if not recipe.imports:
            continue
        registry = registry_named(recipe.imports.registry)
        # If it is not locked yet, `store lock` will tell of any clash.
        with contextlib.suppress(InputError):
            pins = python_pins if recipe.name == PYTHON else None
            for pin in file.read_lock(recipe, graph.platform).packages if pins is None else pins:
                if registry.name == "conda":
                    brought.conda[pin.name] = pin
                python = (
                    pin.name if registry.name == "pypi" else registry.likely_python_project(pin)
                )
                brought.python[project_name(python)] = upstream_version(pin.version)
                if recipe.name == PYTHON:
                    brought.replaceable.add(project_name(python))
    return brought


def _clashes(found: PackageList, brought: _Brought) -> Iterator[tuple[AskedPin | AskedConda, str]]:
    """Yield each requirement that what is `brought` does not meet, with what is brought instead."""
    for asked in found.conda:
        if (own := brought.conda.get(asked.name)) and not allows_file(asked.spec, own):
            yield asked, own.file.rpartition("/")[2]
    for pin in found.pins:
        if pin.name in brought.replaceable and found.builds_from_source(pin.name):
            continue
        version = brought.python.get(pin.name)
        if version and found.applies(pin.spec.marker) and not _allows(pin.spec, version):
            yield pin, f"{pin.name} {version}"


def _allows(spec: PinSpec, version: str) -> bool:
    return SpecifierSet(spec.version.removeprefix("*")).contains(version, prereleases=True)


def _text(asked: AskedPin | AskedConda) -> str:
    return asked.name + asked.spec.version if isinstance(asked, AskedPin) else asked.spec
