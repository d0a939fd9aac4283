"""Fit another tool's list of packages to the catalogue: to its Python, and its GPU recipes."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.plan.gpu_variant_checks import gpu_variants
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.pypi_pin_tables import PYTHON, PinSpec
from derivations.recipes.python_names_and_markers import project_name, upstream_version
from derivations.recipes.python_versions import pythons_of, suits_python
from store.author.other_tools.conda_specs import allows_file
from store.author.other_tools.requested_packages import AskedConda, AskedPin, PackageList
from store.registries.interface import registry_named


class _Brought(NamedTuple):
    """What a recipe and its dependencies install: versions of Python packages, and conda's pins."""

    python: dict[str, str]
    conda: dict[str, Pin]


def offered_pythons(catalogue: Catalogue, platform: Platform) -> list[str]:
    """Return the Pythons that a project on `platform` can have: its own, and then the nearest."""
    recipes = [r for r in catalogue.recipe(PYTHON).versions.values() if platform.takes(r.platform)]
    minors = {int(python[2:]) for recipe in recipes for python in pythons_of(recipe)}
    own = int(platform.python[2:])
    return [f"3.{n}" for n in sorted(minors | {own}, key=lambda n: (abs(n - own), -n))]


def leave_out_pythons_own(catalogue: Catalogue, found: PackageList) -> None:
    """Drop each requirement for another version of a package that comes with our Python.

    A list that a tool has exported names all of those, and could otherwise never be locked.
    """
    for asked, version in list(_clashes(found, _brought(catalogue, found.platform, PYTHON))):
        if isinstance(asked, AskedPin):
            found.pins.remove(asked)
        else:
            found.conda.remove(asked)
        found.leave_out(asked.where, _text(asked), f"the catalogue's {PYTHON} brings {version}")


def take_gpu_recipes(catalogue: Catalogue, found: PackageList) -> list[str]:
    """Return the recipes to use for those Python packages that the catalogue has for GPUs too.

    The pins stay, so that locking checks their bounds. A recipe that does not fit is only offered.
    """
    taken = []
    for name in dict.fromkeys(pin.name for pin in found.pins if found.applies(pin.spec.marker)):
        if not (variants := gpu_variants(catalogue, f"py3-{name}")):
            continue
        choices = (
            f"for a GPU, write {' or '.join(variants)} there, or several for each host to choose"
        )
        recipe, obstacle = _fitting_recipe(catalogue, found, name)
        if obstacle:
            found.notes.append(
                f"{name} is not the catalogue's, as {obstacle}. Locking may download gigabytes for "
                f"it. To avoid that, resolve this, and put py3-{name} into `packages`; {choices}"
            )
        else:
            taken.append(recipe)
            found.notes.append(
                f"{name} is the catalogue's {recipe} in `packages`, for the CPU; {choices}"
            )
    return taken


def _fitting_recipe(catalogue: Catalogue, found: PackageList, name: str) -> tuple[str, str]:
    """Return the recipe for the Python package `name`, or else why none can be used."""
    file, platform = catalogue.recipe(f"py3-{name}"), found.platform
    specs = [pin.spec for pin in found.pins if pin.name == name and found.applies(pin.spec.marker)]
    is_placed = any(spec.own_source or spec.index for spec in specs)
    if is_placed or found.demands or name in found.hashes or found.builds_from_source(name):
        return "", "the file says where it comes from"
    if other := next((asked.name for asked in found.conda if name in asked.name), ""):
        return "", f"the file also takes {other} from conda"
    usual = file.choose(platform)
    recipes = sorted(file.versions.values(), key=lambda recipe: recipe != usual)
    recipes = [r for r in recipes if platform.takes(r.platform) and suits_python(r, platform)]
    fitting = [r for r in recipes if all(_allows(spec, r.version) for spec in specs)]
    if not fitting:
        versions = ", ".join(recipe.version for recipe in recipes) or "no version"
        return "", f"that has {versions} for {platform.name} with Python {platform.python}"
    text = fitting[0].name if fitting[0] == usual else f"{fitting[0].name}@{fitting[0].version}"
    for asked, version in _clashes(found, _brought(catalogue, platform, text)):
        return "", f"that brings {version}, and the file asks for {_text(asked)}"
    return text, ""


def _brought(catalogue: Catalogue, platform: Platform, name: str) -> _Brought:
    """Read the catalogue's lock files. Those for the platform's own Python stand for any."""
    graph, brought = Graph(catalogue, [name], platform.name), _Brought({}, {})
    for file, recipe in graph.ordered([graph.choose(name)], "run"):
        if recipe.backend:
            brought.python[recipe.name.removeprefix("py3-")] = recipe.version
        if not recipe.imports:
            continue
        registry = registry_named(recipe.imports.registry)
        # If it is not locked yet, `store lock` will tell of any clash.
        with contextlib.suppress(InputError):
            for pin in file.read_lock(recipe, graph.platform).packages:
                if registry.name == "conda":
                    brought.conda[pin.name] = pin
                python = (
                    pin.name if registry.name == "pypi" else registry.likely_python_project(pin)
                )
                brought.python[project_name(python)] = upstream_version(pin.version)
    return brought


def _clashes(found: PackageList, brought: _Brought) -> Iterator[tuple[AskedPin | AskedConda, str]]:
    """Yield each requirement that what is `brought` does not meet, with what is brought instead."""
    for asked in found.conda:
        if (own := brought.conda.get(asked.name)) and not allows_file(asked.spec, own):
            yield asked, own.file.rpartition("/")[2]
    for pin in found.pins:
        version = brought.python.get(pin.name)
        if version and found.applies(pin.spec.marker) and not _allows(pin.spec, version):
            yield pin, f"{pin.name} {version}"


def _allows(spec: PinSpec, version: str) -> bool:
    return SpecifierSet(spec.version.removeprefix("*")).contains(version, prereleases=True)


def _text(asked: AskedPin | AskedConda) -> str:
    return asked.name + asked.spec.version if isinstance(asked, AskedPin) else asked.spec
