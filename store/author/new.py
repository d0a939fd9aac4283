"""Write a new recipe for a source, as `store new` does."""

import re
from collections.abc import Iterable
from typing import Any

from packaging.requirements import Requirement

from derivations.catalogue import Catalogue, is_built_in
from derivations.errors import InputError
from derivations.plan.graph import Graph
from derivations.recipes.lockfile import read_lock
from derivations.recipes.platforms import DEFAULT_PLATFORM, Platform
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import SOURCE_REGISTRIES, Import, Name, Version
from store.author.editing import created, edited, import_table, rendered
from store.author.fetch_new_source import obtain
from store.author.guess_build import Guess, guess_build
from store.author.init import Written
from store.author.python_project import PythonProject, read_python_project
from store.base.name_checks import require_form
from store.base.user_files import change_files
from store.context import Context
from store.lock.write import lock
from store.realise.resolve_names import Request

# What every compiler or system brings.
_PRESENT = {"threads", "pkgconfig", "openmp", "m", "dl", "rt", "pthread", "c", "git", "doxygen"}
_WITH_SYSTEM = {"cmake", "meson", "ninja", "patchelf", "pip", "pytest-runner", "setuptools"}
_OTHER_NAMES = {"z": "zlib", "python": "python3", "pythoninterp": "python3", "torch": "py3-torch"}
_TOOLS = {"bison", "flex", "perl", "python3"}


def new(
    context: Context, source: str, name: str = "", version: str = "", platform: str = ""
) -> Written:
    """Write a recipe for an archive, a git address, a directory or a PyPI name.

    It goes into the first recipe directory, and into the project's `packages`. Python requirements
    that no recipe meets become imports beside it, which are locked. Raises InputError if another
    recipe of that name is there, and StoreError if the source cannot be had.
    """
    catalogue = context.catalogue
    if is_built_in(directory := catalogue.directories[0]):
        hint = "run `store init` first, or give --recipes DIR"
        raise InputError("no-project", "there is no recipe directory to write into", hint)
    facts = catalogue.platform(platform or catalogue.project.platform or DEFAULT_PLATFORM)
    with context.store.scratch() as scratch:
        got = obtain(context, source, version, facts, directory, scratch)
        guess = guess_build(got.directory, got.name or "the source")
        is_python = guess.build.get("system") == "python"
        python = read_python_project(got.directory, facts) if is_python else None
    if python:
        name = name or f"py3-{project_name(python.name or got.name)}"
    name = name or re.sub(r"[^a-z0-9_.+-]+", "-", (got.name or guess.name).lower()).strip("-")
    version = version or got.version or (python.version if python else guess.version) or "0"
    require_form(name, Name, f"the recipe cannot be named {name!r}; give --name")
    require_form(version, Version, f"the version cannot be {version!r}; give --version")
    table: dict[str, Any] = {"name": name, "version": version}
    imports: dict[str, dict[str, Any]] = {}
    notes: list[str] = []
    if python:
        table |= {"description": python.description, "license": python.license}
        table |= _python_needs(context, facts, name, python, imports)
        if python.name and project_name(python.name) != name.removeprefix("py3-"):
            table["provides"] = {"pypi": [project_name(python.name)]}
    else:
        table |= _library_needs(catalogue, name, guess, notes)
    table["build-requires"] = list(dict.fromkeys([*guess.tools, *table["build-requires"]]))
    table |= {"source": [_with_placeholder(got.source, version)], "build": guess.build}
    if "@" in source.partition("://")[2].partition("/")[0] and source.startswith(("http", "git+h")):
        notes.append("the recipe has no login: put it into ~/.netrc, or git's credentials")
    changes = {}
    for other, own in {**imports, name: table}.items():
        path = f"{directory}/{other}.toml"
        hint = f"move it to another version with `store bump {other} VERSION`, or give --name"
        changes[path] = created(path, rendered(own), hint)
        if not catalogue.has(other) or (known := catalogue.recipe(other).path) == path:
            continue
        if not is_built_in(known):
            raise InputError("exists", f"{known} is there already", hint)
        notes.append(f"this recipe takes the place of the catalogue's {other}")
    files = list(reversed(changes))

    def add_package(document: Any) -> None:
        if name not in (packages := document.setdefault("packages", [])):
            packages.append(name)

    if directory in (project := catalogue.project).recipes:
        changes[project.path] = edited(project.path, add_package)
    change_files(changes)
    del context.catalogue
    if imports:
        files += lock(context, Request(list(imports), facts.name))
    return Written(files, notes)


def _with_placeholder(source: dict[str, Any], version: str) -> dict[str, Any]:
    """Put `{version}` for the version in the source's address. A local path stays as it is."""
    pattern = rf"(?<![\d.]){re.escape(version)}(?!\.?\d)" if len(version) > 2 else "(?!)"
    for key in source.keys() & {"url", *SOURCE_REGISTRIES}:
        start = re.match(r"\w+://[^/]*|", source[key])
        assert start
        source[key] = start[0] + re.sub(pattern, "{version}", source[key][start.end() :])
    return source


def _library_needs(
    catalogue: Catalogue, name: str, guess: Guess, notes: list[str]
) -> dict[str, list[str]]:
    """Return `requires` and `build-requires` for the libraries that the build files look for.

    An optional library is added only if the user has a recipe of their own for it. A required one
    that has no recipe gets a line in `notes`.
    """
    found = []
    for wanted in dict.fromkeys(text.lower() for text in (*guess.needs, *guess.may_use)):
        is_needed = wanted in map(str.lower, guess.needs)
        bare = re.sub(r"^lib|-[\d.]+$", "", wanted)
        names = (_OTHER_NAMES.get(wanted, wanted), bare, f"lib{bare}")
        if wanted in _PRESENT or name in names:
            continue
        if other := next(filter(catalogue.has, names), ""):
            if is_needed or not is_built_in(catalogue.recipe(other).path):
                found.append(other)
        elif is_needed:
            notes.append(f"its build needs {wanted}: write a recipe, and add that to requires")
    found = list(dict.fromkeys(found))
    return {
        "requires": [other for other in found if other not in _TOOLS],
        "build-requires": [other for other in found if other in _TOOLS],
    }


def _python_needs(
    context: Context,
    platform: Platform,
    name: str,
    project: PythonProject,
    imports: dict[str, dict[str, Any]],
) -> dict[str, list[str]]:
    """Return `requires` and `build-requires` for a Python project.

    Requirements that no recipe meets go into new recipes that import wheels. Their tables are added
    to `imports`.
    """
    catalogue = context.catalogue

    def met(wanted: Iterable[Requirement], suffix: str, base: list[str]) -> list[str]:
        recipes, wheels, demands = [], [], list(project.demands)
        for one in wanted:
            key = project_name(one.name).removeprefix("oldest-supported-")
            is_met = catalogue.has(recipe := f"py3-{key}") and recipe != name
            if is_met and key in project.demands_by_name:
                # Only the user's own recipe can stand for a package from a place of its own.
                is_met = not is_built_in(catalogue.recipe(recipe).path)
            elif one.extras:
                is_met = False
            if is_met:
                recipes.append(recipe)
            else:
                wheels.append(str(one))
                demands += project.demands_by_name.get(key, ())
        if wheels:
            request = Import("pypi", tuple(wheels))
            imports[f"{name}-{suffix}"] = {
                "name": f"{name}-{suffix}",
                "version": "1",
                "requires": list(dict.fromkeys([*base, *recipes])) or ["python3"],
                "import": import_table(context.settings, request, "the source", demands),
            }
            recipes.append(f"{name}-{suffix}")
        return list(dict.fromkeys(recipes))

    file, tools = Graph(catalogue, [], platform.name).choose("python-build-tools")
    pins = read_lock(file.lock_to_read(tools, platform), tools, platform.name).packages
    versions = {pin.name: pin.version for pin in pins}
    lacking = [
        one
        for one in project.build_requires
        if (key := project_name(one.name)) in project.demands_by_name
        or not (
            key in _WITH_SYSTEM
            or (key in versions and one.specifier.contains(versions[key], prereleases=True))
        )
    ]
    requires = met(project.requires, "pins", [])
    # Solved over the run-time requirements, so that a build sees one version of each package.
    for_build = met(lacking, "tools", requires)
    return {"requires": requires, "build-requires": [n for n in for_build if n not in requires]}
