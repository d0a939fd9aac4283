"""Read a Python project's name, version and requirements without running any of its code."""

import contextlib
import email
import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from derivations.errors import InputError
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.recipes.read_toml_files import Table, convert
from derivations.url_parsing import Secret
from store.author.detect_dependencies import text_of
from store.registries.pypi.read_toml_1_1 import read_other_toml
from store.registries.pypi.setup_files import requirement_lines, setup_arguments
from store.registries.pypi.uv_settings import demands_in
from store.registries.requested_indexes import Demand


class PythonProject(msgspec.Struct, frozen=True):
    name: str
    version: str
    description: str
    license: str
    requires: list[Requirement]
    build_requires: list[Requirement]
    # Where it wants all its requirements from, and where single ones.
    demands: list[Demand]
    demands_by_name: dict[str, list[Demand]]


class _Pyproject(msgspec.Struct, rename="kebab"):
    project: Table = {}
    build_system: Table = {}
    tool: Table = {}


def read_python_project(directory: str, platform: Platform) -> PythonProject:
    """Read the project's files. PKG-INFO wins over pyproject.toml, and that over setup.py."""
    top = Path(directory)
    info = email.message_from_string(text_of(top / "PKG-INFO"))
    table: dict[str, Any] = {}
    if (top / "pyproject.toml").is_file():
        with contextlib.suppress(InputError):
            table = read_other_toml(str(top / "pyproject.toml"))
    pyproject = convert(table, _Pyproject, [str(top / "pyproject.toml")])
    project = pyproject.project
    setup = setup_arguments(text_of(top / "setup.py"), text_of(top / "setup.cfg"))
    eggs = [
        metadata.PathDistribution(p) for p in (*top.glob("*.egg-info"), *top.glob("*/*.egg-info"))
    ]

    def fact(header: str, key: str) -> str:
        found = (info[header], project.get(key), setup.get(key))
        return next((" ".join(text.split()) for text in found if text and type(text) is str), "")

    requires = (
        info.get_all("Requires-Dist")
        or project.get("dependencies")
        or (eggs and eggs[0].requires)
        or setup.get("install_requires")
    )
    tools = requirement_lines(pyproject.build_system.get("requires"))
    tools += requirement_lines(setup.get("setup_requires"))
    needs, build_needs = (
        _applying(requirement_lines(requires), platform),
        _applying(tools, platform),
    )
    # The tools' tables are for work on a checkout. pip reads none of them in a published release.
    is_release = (top / "PKG-INFO").exists()
    demands, by_name = ([], {}) if is_release else _demands_of_tools(top, table)
    for wanted in (*needs, *build_needs):
        if wanted.url:
            by_name[project_name(wanted.name)] = [_own_source(wanted.name)]
    return PythonProject(
        fact("Name", "name"),
        fact("Version", "version"),
        fact("Summary", "description"),
        fact("License-Expression", "license"),
        needs,
        build_needs,
        demands,
        by_name,
    )


class _Place(msgspec.Struct):
    url: str = ""
    name: str = ""
    # In uv's `sources`, the name of an index.
    index: str = ""


class _Tool(msgspec.Struct):
    # Poetry's and PDM's indexes.
    source: list[_Place] = []
    # uv's.
    index: list[_Place] = []
    sources: dict[str, _Place | list[_Place]] = {}


def indexes_of_tools(path: str, table: dict[str, Any]) -> list[Demand]:
    """Return the indexes that the pyproject.toml `path`, or a uv.toml beside it, sets for all."""
    tools = table.get("tool", {})
    demands = demands_in(path, tools.get("uv", {}))
    if os.path.isfile(file := os.path.join(os.path.dirname(path), "uv.toml")):
        demands += demands_in(file, read_other_toml(file))
    for name in ("poetry", "pdm"):
        for place in convert(tools.get(name, {}), _Tool, [path]).source:
            if place.url:
                said = f"{path} asks for an index"
                demands.append(Demand("extra-index", said, Secret(place.url)))
    return demands


def _demands_of_tools(
    top: Path, table: dict[str, Any]
) -> tuple[list[Demand], dict[str, list[Demand]]]:
    """Return the indexes and sources that the project sets for uv, Poetry and PDM.

    The list applies to all requirements, and the table to single ones by name.
    """
    path = str(top / "pyproject.toml")
    uv = convert(table.get("tool", {}).get("uv", {}), _Tool, [path])
    indexes = {place.name: place.url for place in uv.index}
    by_name: dict[str, list[Demand]] = {}
    for name, places in uv.sources.items():
        said, way_out = f"{path} takes {name} from an index of its own", _recipe_hint(name)
        by_name[project_name(name)] = [
            Demand("index", said, Secret(indexes[place.index]), way_out)
            if place.index and place.index in indexes
            else _own_source(name)
            for place in (places if isinstance(places, list) else [places])
        ]
    return indexes_of_tools(path, table), by_name


def _own_source(name: str) -> Demand:
    said = f"the source requires {name} by its address or path"
    return Demand("own-source", said, way_out=_recipe_hint(name))


def _recipe_hint(name: str) -> str:
    return f"first write the recipe py3-{project_name(name)}, as with `store new SOURCE`"


def _applying(texts: Iterable[str], platform: Platform) -> list[Requirement]:
    found = []
    for text in texts:
        with contextlib.suppress(InvalidRequirement):
            if applies(wanted := Requirement(text), platform):
                wanted.marker = None
                found.append(wanted)
    return found
