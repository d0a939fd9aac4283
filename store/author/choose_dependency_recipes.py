"""Choose the recipes that meet a new recipe's needs, and write imports for the rest."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from derivations.catalogue import is_built_in
from derivations.plan.match_extensions_to_variants import versions_on
from derivations.plan.resolve_recipe_graph import Graph
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import, Recipe
from store.author.detect_dependencies import Need
from store.author.edit_toml_files import import_table
from store.author.read_python_metadata import PythonProject
from store.base.disk import read_bytes
from store.base.templates import template_path
from store.context import Context

# What every compiler or build has, or no build needs.
_PRESENT = {
    *("threads", "pkgconfig", "pkg-config", "openmp", "m", "dl", "rt", "pthread", "c", "stdc++"),
    *("git", "doxygen", "sh", "bash", "sed", "awk", "shell", "gcc"),
}
_OTHER_NAMES = {
    **dict.fromkeys(("python", "pythoninterp", "pythonlibs"), "python3"),
    "torch": "py3-torch",
    **dict.fromkeys(("mpi", "ompi"), "openmpi"),
    "msgfmt": "gettext",
    "yacc": "bison",
    "lex": "flex",
    "f77": "gfortran",
}
# Build files look for these as they do for libraries.
_TOOLS = {"bison", "flex", "gettext", "perl", "python3"}


class _Library(msgspec.Struct):
    conda: str
    debian: str = ""
    bounds: str = ""
    names: list[str] = []
    usual: bool = False


class Requirements:
    """Gathers the `requires` and `build_requires` of the new recipe `name`.

    `imports` has the tables of further recipes to write, and `notes` what the user should know.
    """

    def __init__(self, context: Context, platform: Platform, name: str, system: str) -> None:
        self._context, self._catalogue = context, context.catalogue
        self._platform, self._name = platform, name
        self._graph = Graph(self._catalogue, [], platform.name)
        self._system = self._catalogue.system(system, ())
        base = self._graph.choose(platform.base[0])[1].imports
        self._is_on_debian = bool(base and base.registry == "debian")
        self.requires: list[str] = []
        self.build_requires: list[str] = []
        self.imports: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []

    def meet(self, needs: Sequence[Need]) -> None:
        """Meet each need with a recipe, else with an imported library, else say that it is unmet.

        An optional library is added only if the user has a recipe for it, or if it is a usual one.
        """
        file = read_bytes(template_path("author", "known_libraries.toml"))
        known = msgspec.toml.decode(file, type=dict[str, _Library])
        known = {name: own for name, own in known.items() if own.debian or not self._is_on_debian}
        by_name = {_bare(n): name for name, own in known.items() for n in (name, *own.names)}
        wanted: dict[str, Need] = {}
        for need in needs:
            name = need.name.lower()
            name = _OTHER_NAMES.get(name) or (not need.is_tool and by_name.get(_bare(name))) or name
            old = wanted.get(name, Need(name, False))
            bounds = need.bounds if need.is_required and need.bounds else old.bounds or need.bounds
            is_tool = (need.is_tool or name in _TOOLS) and not need.is_extended
            wanted[name] = Need(need.name, old.is_required or need.is_required, bounds, is_tool)
        libraries = {}
        used = {need.name for need in needs if not need.is_unused}
        for name, need in wanted.items():
            names = (
                [name]
                if need.is_tool
                else [name, need.name.lower(), _bare(name), f"lib{_bare(name)}"]
            )
            if name in _PRESENT or self._name in names:
                continue
            recipes = list(filter(self._exists, names))
            recipe = next(filter(self._is_users, recipes), recipes[0] if recipes else "")
            if recipe and (need.is_required or need.is_tool or self._is_users(recipe)):
                self._add(recipe, need)
            elif name in known and not need.is_tool and (need.is_required or known[name].usual):
                libraries[name] = need
            elif need.is_required and need.name in used:
                key = "build-requires" if need.is_tool else "requires"
                unmet = need.name.lower() + need.bounds
                self.notes.append(f"its build needs {unmet}: write a recipe, and add that to {key}")
        if libraries:
            self._import_libraries([(known[name], need) for name, need in libraries.items()])

    def meet_python(self, project: PythonProject) -> None:
        """Meet a Python project's requirements with recipes, and the rest with imported wheels."""
        file, tools = self._graph.choose("python-build-tools")
        lock = file.read_lock(tools, self._platform)
        versions = {pin.name: pin.version for pin in lock.packages}
        lacking = [
            one
            for one in project.build_requires
            if (key := project_name(one.name)) in project.demands_by_name
            or not (
                key in (*self._system.meets, "meson", "setuptools")
                or (key in versions and one.specifier.contains(versions[key], prereleases=True))
            )
        ]
        requires = self._met(project, project.requires, "pins", [])
        # Solved over the run-time requirements, so that a build sees one version of each package.
        for_build = self._met(project, lacking, "tools", requires)
        self.requires += requires
        self.build_requires += [name for name in for_build if name not in requires]
        asked = (project_name(one.name) for one in project.build_requires)
        named = {text.partition("@")[0] for text in self.build_requires}
        self.build_requires += [tool for tool in self._system.tools_for(asked) if tool not in named]

    def _met(
        self, project: PythonProject, wanted: Iterable[Requirement], suffix: str, base: list[str]
    ) -> list[str]:
        recipes, wheels, demands = [], [], list(project.demands)
        for one in wanted:
            key = self._system.stands_for.get(name := project_name(one.name), name)
            met = ""
            if (recipe := f"py3-{key}") != self._name and self._exists(recipe):
                if key in project.demands_by_name:
                    # Only the user's own recipe can stand for a package from a place of its own.
                    met = recipe if self._is_users(recipe) else ""
                elif not one.extras:
                    met = self._within(recipe, str(one.specifier))
                    if not met and self._is_users(recipe):
                        met = recipe
                        self.notes.append(f"it asks for {one}, and {recipe} has no such version")
            if met:
                recipes.append(met)
            else:
                wheels.append(str(one))
                demands += project.demands_by_name.get(key, ())
        if wheels:
            request = Import("pypi", tuple(wheels))
            table = import_table(self._context.settings, request, "the source", demands)
            recipes.append(self._import(suffix, [*base, *recipes] or ["python3"], table))
        return list(dict.fromkeys(recipes))

    def _import_libraries(self, libraries: Sequence[tuple[_Library, Need]]) -> None:
        if self._is_on_debian:
            packages = [library.debian for library, _ in libraries]
            table = {"registry": "debian", "packages": packages, "omit": ["libc6-dev", "libc-dev"]}
        else:
            packages = [
                f"{library.conda} {','.join(filter(None, (need.bounds, library.bounds)))}".strip()
                for library, need in libraries
            ]
            table = {"registry": "conda", "packages": packages}
        requires = ["gcc-runtime", *self._system.requires, *self.requires]
        self.requires.append(name := self._import("libraries", requires, table))
        self.imports[name] |= {"template": table["registry"]}

    def _import(self, suffix: str, requires: Sequence[str], table: dict[str, Any]) -> str:
        name = f"{self._name}-{suffix}"
        once = list(dict.fromkeys(requires))
        self.imports[name] = {"name": name, "version": "1", "requires": once, "import": table}
        return name

    def _add(self, recipe: str, need: Need) -> None:
        if not (text := self._within(recipe, need.bounds)):
            self.notes.append(
                f"its build asks for {recipe}{need.bounds}, and the recipe has no such version"
            )
        listed = self.build_requires if need.is_tool else self.requires
        brought = (*self._system.requires, *self._system.build_requires)
        if (text or recipe) not in (*listed, *brought):
            listed.append(text or recipe)

    def _within(self, name: str, bounds: str) -> str:
        """Return `NAME` or `NAME@VERSION` for a version of a recipe within `bounds`, or ''."""
        file = self._catalogue.recipe(name)
        default = file.choose(self._platform)
        for recipe in versions_on(self._platform, file):
            if not bounds or SpecifierSet(bounds).contains(self._version_of(recipe), True):
                return name if recipe is default else f"{name}@{recipe.version}"
        return ""

    def _version_of(self, recipe: Recipe) -> str:
        """Return the number of the release that a recipe holds, which its lock file may refine."""
        version = recipe.version
        # A lock file answers the `[import]` with its cases and placeholders filled in.
        file, recipe = self._graph.choose(f"{recipe.name}@{version}")
        if recipe.imports and is_built_in(file.path):
            own = re.sub("^py3-", "", recipe.name)
            for pin in file.read_lock(recipe, self._platform).packages:
                if pin.name.removeprefix("python3-") == own:
                    version = pin.version.rpartition(":")[2]
        return found[0] if (found := re.search(r"\d+(\.\d+)*", version)) else "0"

    def _exists(self, name: str) -> bool:
        return (
            "/" not in name
            and self._catalogue.has(name)
            and self._catalogue.recipe(name).choose(self._platform) is not None
        )

    def _is_users(self, name: str) -> bool:
        return not is_built_in(self._catalogue.recipe(name).path)


def _bare(name: str) -> str:
    """Return a library's name without `lib` and a version, as `libxml-2.0` gives `xml`."""
    return re.sub(r"^lib|-[\d.]+$", "", name)
