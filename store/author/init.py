"""Start a project: write its store.toml, with the packages of another tool's file."""

import glob
import os
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from derivations import canonical
from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipes.pin_tables import ALL_PINS, PYTHON, PinSpec
from derivations.recipes.platforms import DEFAULT_PLATFORM
from derivations.recipes.project import PROJECT_FILE, name_for
from derivations.recipes.read_toml_files import convert
from derivations.recipes.recipe import Import
from store.author.editing import created, rendered
from store.author.other_tools.catalogue_packages import (
    leave_out_pythons_own,
    offered_pythons,
    take_gpu_recipes,
)
from store.author.other_tools.conda_files import is_conda_list, read_conda_list, read_environment
from store.author.other_tools.package_list import AskedPin, PackageList
from store.author.other_tools.pip_requirements import read_requirements
from store.author.other_tools.pixi_manifest import is_pixi_manifest, read_pixi
from store.author.other_tools.pyproject import read_pyproject
from store.author.write_pin_tables import options_table, pin_table
from store.base.user_files import change_files
from store.context import Context
from store.realise.environment_link import ignoring_link
from store.registries.conda.channels import CHANNEL
from store.registries.interface import registry_named
from store.registries.pypi.read_other_toml import read_other_toml

CONDA_PINS = "conda-pins"


class Written(msgspec.Struct, frozen=True):
    """The `files` that a command wrote, and `notes` on what the user must still do."""

    files: list[str]
    notes: list[str] = []


def init(
    context: Context,
    directory: str = ".",
    platform: str = "",
    pins: str = "",
    parts: Collection[str] = (),
) -> Written:
    """Write a `store.toml` into `directory`, with the packages of the file `pins`.

    That is a file of pip, conda, uv or pixi. `parts` are extras, dependency groups, features or
    environments to take from it too. The notes list what it says that a project cannot express.
    Raises InputError, and writes nothing, if one of the files exists with other content, or if
    `pins` asks for an index or a channel that the settings do not give.
    """
    settings, top = context.settings, os.path.abspath(directory)
    catalogue = Catalogue([*settings.first_recipes, *settings.recipes])
    facts = catalogue.platform(platform or DEFAULT_PLATFORM)
    found = PackageList(settings, facts, offered_pythons(catalogue, facts))
    packages: list[str] = []
    if pins:
        _read(found, pins, parts)
        if found.has_python or found.pins:
            leave_out_pythons_own(catalogue, found)
        packages = take_gpu_recipes(catalogue, found)
    recipes = _conda_recipe(found, pins, packages)
    tables = _pin_tables(found, pins, list(recipes), top)
    if not (recipes or tables):
        packages += [PYTHON] if found.has_python else []
        for variable in found.variables:
            found.leave_out(pins, f"the variable {variable}", "there is no package to hold it")
    name = name_for(top)
    if catalogue.has(name) or name in (*recipes, ALL_PINS):
        # A recipe comes first, so `store pull` could never mean this project.
        name = f"{name[:92]}-project"
    # Not random, so that a run which was cut short writes the same file again.
    id = canonical.digest("project", [os.uname().nodename, os.getuid(), top])[:12]
    head = rendered({"name": name, "id": id}) + (
        rendered({"packages": [*packages, *recipes]}) or b"packages = []\n"
    )
    files = {f"{top}/recipes/{name}.toml": data for name, data in recipes.items()}
    if not recipes and not glob.glob("*", root_dir=f"{top}/recipes"):
        # git keeps no empty directory.
        files[f"{top}/recipes/.gitkeep"] = b""
    python = found.platform.chosen_python
    head += rendered({"recipes": ["recipes"], "platform": facts.name, "python": python})
    # This comes last, so that there is no project until all of it is there.
    files[f"{top}/{PROJECT_FILE}"] = head + tables
    changes = {path: created(path, data) for path, data in files.items()}
    change_files({f"{top}/.gitignore": ignoring_link} | changes)
    return Written(list(reversed(files)), list(dict.fromkeys(found.notes)))


def _read(found: PackageList, path: str, parts: Collection[str]) -> None:
    ending = os.path.splitext(path)[1].lower()
    if ending == ".toml":
        read = read_pixi if is_pixi_manifest(read_other_toml(path)) else read_pyproject
        read(found, path, parts)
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


def _conda_recipe(found: PackageList, where: str, below: Sequence[str]) -> dict[str, bytes]:
    """Return the text of a recipe that imports the conda requirements in `found`, by its name."""
    if not found.conda:
        return {}
    table = {
        "registry": "conda",
        "channels": [] if found.channels == [CHANNEL] else found.channels,
        "packages": list(dict.fromkeys(asked.spec for asked in found.conda)),
        "omit": found.conda_omit,
        "prefer": found.conda_constraints,
        "virtual": [f"{name}={version}" for name, version in found.virtual.items()],
    }
    convert(table, Import, [where])
    requires = [PYTHON, *below] if found.has_python or found.pins else []
    head = {"name": CONDA_PINS, "version": "1", "requires": requires}
    return {CONDA_PINS: rendered(head | {"import": table, "environment": found.variables})}


def _pin_tables(found: PackageList, where: str, requires: list[str], top: str) -> bytes:
    """Return the tables for the Python requirements in `found`, of a project in `top`."""
    if found.pins or found.demands:
        request = Import("pypi", ())
        registry_named("pypi").require_sources(found.settings, request, where, found.demands)
    if not found.pins:
        return b""
    tables = [
        pin_table([(p.name, _relative(p, top)) for p in found.pins if p.group == group], group)
        for group in sorted({pin.group for pin in found.pins})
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
