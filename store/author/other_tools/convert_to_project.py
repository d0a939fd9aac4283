"""Turn another tool's file into the keys, tables and recipes of a new project."""

import os
from collections.abc import Collection, Sequence

from msgspec.structs import asdict, replace

from derivations.catalogue import Catalogue
from derivations.errors import Error, InputError
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import PYTHON, PinSpec
from derivations.recipes.read_toml_files import convert
from derivations.recipes.recipe import Import
from store.author.edit_toml_files import rendered
from store.author.other_tools.choose_python import choose_python
from store.author.other_tools.conda_files import is_conda_list, read_conda_list, read_environment
from store.author.other_tools.conda_specs import add_spec
from store.author.other_tools.pip_requirements import read_requirements
from store.author.other_tools.pixi_manifest import is_pixi_manifest, read_pixi
from store.author.other_tools.pyproject import read_pyproject
from store.author.other_tools.requested_packages import CONDA_PINS, AskedPin, Carried, PackageList
from store.author.other_tools.tagged_version import with_tagged_version
from store.author.other_tools.use_catalogue_recipes import (
    leave_out_pythons_own,
    offered_pythons,
    take_gpu_recipes,
)
from store.author.write_pin_tables import options_table, pin_table
from store.context import Context
from store.registries.conda.channels import CHANNEL
from store.registries.interface import registry_named
from store.registries.pypi.read_toml_1_1 import read_other_toml
from store.registries.solver_types import Problem, UnsolvableError


def carry_over(
    context: Context,
    catalogue: Catalogue,
    platform: Platform,
    path: str,
    parts: Collection[str],
    top: str,
) -> Carried:
    """Read the file `path`, with its optional `parts`, for a project in `top`."""
    found = PackageList(context, platform, offered_pythons(catalogue, platform))
    _read(found, path, parts)
    brings_python = found.has_python or bool(found.pins) or _brings_python(found, path)
    found.has_python = brings_python is not False
    if found.has_python:
        if found.pip_with_python and all(asked.name != "pip" for asked in found.conda):
            add_spec(found, path, "pip")
        # What lies below Python is the platform's, and cannot be fitted to the file.
        leave_out_pythons_own(catalogue, found, ())
        if found.conda:
            choose_python(catalogue, found, _conda_request(found, path))
        leave_out_pythons_own(catalogue, found, found.python_pins)
    if brings_python is None and found.python_pins is None:
        found.notes.append(
            f"the packages of {path} cannot be solved yet, so they are taken to need Python; "
            f"if none does, take {PYTHON} out of the requires of {CONDA_PINS}"
        )
    packages, extensions = take_gpu_recipes(catalogue, found)
    # Otherwise the conda packages would bring their own builds of an extension's libraries.
    recipes = _conda_recipe(found, path, [*packages, *extensions])
    tables = _pin_tables(found, path, list(recipes), top)
    if not (recipes or tables):
        packages.append(PYTHON)
        for variable in found.variables:
            found.leave_out(path, f"the variable {variable}", "there is no package to hold it")
    notes = list(dict.fromkeys(found.notes))
    python = found.platform.chosen_python
    return Carried([*packages, *recipes], python, tables, recipes, notes, found.locks)


def _read(found: PackageList, path: str, parts: Collection[str]) -> None:
    ending = os.path.splitext(path)[1].lower()
    if ending == ".toml":
        table = read_other_toml(path)
        read = read_pixi if is_pixi_manifest(table) else read_pyproject
        read(found, path, table, parts)
    elif parts:
        problem = f"{path} has no optional parts for --with"
        raise InputError("usage", problem, "only a pyproject.toml or a pixi.toml has them")
    elif ending in (".yml", ".yaml"):
        read_environment(found, path)
    elif is_conda_list(path):
        read_conda_list(found, path)
    else:
        read_requirements(found, path)
    if not (found.pins or found.conda or found.has_python):
        problem = "\n  ".join([f"{path} names no package", *found.notes])
        raise InputError("bad-value", problem, "check it, or leave --from out")


def _conda_request(found: PackageList, where: str) -> Import:
    table = {
        "registry": "conda",
        "channels": [] if found.channels == [CHANNEL] else found.channels,
        "packages": list(dict.fromkeys(asked.spec for asked in found.conda)),
        "omit": found.conda_omit,
        "prefer": found.conda_constraints,
        "virtual": [f"{name}={version}" for name, version in found.virtual.items()],
    }
    return convert(table, Import, [where])


def _brings_python(found: PackageList, where: str) -> bool | None:
    """Solve the conda packages, to learn whether they need Python though the file names none.

    They must then stand on the catalogue's, or a later pin would add a second Python.
    Returns None if they cannot be solved.
    """
    problem = Problem(CONDA_PINS, _conda_request(found, where), found.platform, {}, {})
    try:
        solution = registry_named("conda").solve(found.context, problem)
    except (Error, UnsolvableError):
        return None
    return any(pin.name == "python" for pin in solution.pins)


def _conda_recipe(found: PackageList, where: str, below: Sequence[str]) -> dict[str, bytes]:
    """Return the text of a recipe that imports the conda requirements in `found`, by its name."""
    if not found.conda:
        return {}
    table = asdict(_conda_request(found, where))
    requires = [PYTHON, *below] if found.has_python else []
    head = {"name": CONDA_PINS, "version": "1", "requires": requires}
    return {CONDA_PINS: rendered(head | {"import": table, "environment": found.variables})}


def _pin_tables(found: PackageList, where: str, requires: list[str], top: str) -> bytes:
    """Return the tables for the Python requirements in `found`, of a project in `top`."""
    if found.pins or found.demands:
        request = Import("pypi", ())
        registry_named("pypi").require_sources(found.settings, request, where, found.demands)
    if not found.pins:
        return b""
    pins = [with_tagged_version(found, pin) for pin in found.pins]
    tables = [
        pin_table([(p.name, _relative(p, top)) for p in pins if p.group == group], group)
        for group in sorted({pin.group for pin in pins})
    ]
    options = {
        "requires": requires,
        "no-binary": found.no_binary,
        "omit": found.omit,
        "prefer": list(dict.fromkeys(found.constraints)),
        "hashes": found.hashes,
        "environment": {} if requires else found.variables,
    }
    return b"\n" + b"\n".join(tables) + options_table(options)


def _relative(pin: AskedPin, top: str) -> PinSpec:
    return (
        replace(pin.spec, path=os.path.relpath(pin.spec.path, top)) if pin.spec.path else pin.spec
    )
