"""Find recipes, templates, build systems and platforms in directories, and read them."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError, suggest
from derivations.recipe_file import RecipeFile, read_recipe_file, tidied
from derivations.recipes.build_systems import System
from derivations.recipes.lockfile import lock_path
from derivations.recipes.misspelt_file_names import MisnamedFileFinder
from derivations.recipes.platforms import DEFAULT_PLATFORM, RULES, ImportFacts, Platform
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import (
    ALL_PINS,
    PIN_REGISTRY,
    names_pins,
    recipe_to_lock,
)
from derivations.recipes.read_toml_files import (
    NO_DRAFTS,
    Drafts,
    Table,
    convert,
    dashed,
    error_at,
    locate,
    read_toml,
)
from derivations.recipes.recipe import Recipe, Registry
from derivations.recipes.value_checks import check_platform

BUILT_IN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "catalogue")


class Catalogue:
    """Finds recipes by name: in the user's recipe directories first, then in the built-in one."""

    def __init__(
        self,
        directories: Sequence[str] = (),
        project: Project | None = None,
        drafts: Drafts = NO_DRAFTS,
    ) -> None:
        """Search `directories` in order. They must include the recipe directories of `project`."""
        for directory in directories:
            if not os.path.isdir(directory):
                raise InputError(
                    "no-recipe-folder",
                    f"the recipe directory {directory} does not exist",
                    "check --recipes, STORE_RECIPES and the settings",
                )
        self.directories = [*map(os.path.abspath, directories), BUILT_IN]
        self.project = project or Project()
        self.drafts = drafts
        # The built-in files that planning has used so far, in the form of a project's store.lock.
        self.used: dict[str, dict[str, str]] = {}
        # Finds the store path that goes by a `NAME[@VERSION]`, if possible on a given platform.
        self.find_stored: Callable[[str, str], Step | None] = lambda name, platform: None
        # The recipe `pins`, while it is being moved into the project's file.
        self.ignored_files: set[str] = set()
        self._recipes: dict[str, RecipeFile] = {}
        self._systems: dict[str, System] = {}
        self._misnamed = MisnamedFileFinder()

    def names(self, directories: Sequence[str] | None = None) -> list[str]:
        """Return the names of the recipes in `directories`, by default in all."""
        return sorted(
            {
                entry.removesuffix(".toml")
                for directory in (self.directories if directories is None else directories)
                for entry in os.listdir(directory)
                if not entry.startswith(".")
                and f"{directory}/{entry}" != self.project.path
                and (entry.endswith(".toml") or os.path.isfile(f"{directory}/{entry}/recipe.toml"))
            }
        )

    def has(self, name: str) -> bool:
        if name in self._recipes or self.is_pin(name):
            return True
        files = (f"{name}.toml", f"{name}/recipe.toml")
        return any(
            self._is_file(f"{directory}/{file}") for directory in self.directories for file in files
        )

    def has_file(self, name: str) -> bool:
        """Return whether `name` has a recipe file. The project's pins have none."""
        return self.has(name) and not self.is_pin(name)

    def is_pin(self, text: str) -> bool:
        """Return whether `NAME[@VERSION]` means some of the project's pins, and not a recipe."""
        return bool(self.project.pin_tables) and names_pins(text)

    def recipe(self, name: str, wanted_by: RecipeFile | None = None) -> RecipeFile:
        """Read the recipe `name`. For a project's `pins`, it is the one that is locked."""
        if name not in self._recipes and self.is_pin(name):
            self._recipes[name] = self._pins_file(name)
        if name not in self._recipes:
            path = self._find(f"{name}.toml", f"{name}/recipe.toml")
            self._refuse_single_recipe_directory(name, path)
            if path is None:
                where = f"{locate(wanted_by.paths, '', name)}: " if wanted_by else ""
                raise InputError(
                    "unknown-recipe",
                    f"{where}there is no recipe named {name}",
                    suggest(name, self.names(), "see `store list`, or add --recipes DIR"),
                )
            locks, find = self._lock_directories(path), partial(self.part_path, "template")
            self._recipes[name] = read_recipe_file(name, path, locks, self.drafts, find)
        return self._recipes[name]

    def platform(self, name: str = "") -> Platform:
        """Return the platform `name`, or else the project's, with the project's Python."""
        name = name or self.project.platform or DEFAULT_PLATFORM
        return self.read_platform(name).with_python(self.project.python)

    def read_platform(self, name: str, wanted_by: Sequence[str] = ()) -> Platform:
        """Read the platform `name`, with what it inherits and this release's build rules."""
        path = self.part_path("platform", name, wanted_by[-1:], "like")
        if path in wanted_by:
            raise InputError("cycle", f"{path} is like itself", "remove one like key")
        table = dashed(read_toml(path), path)
        for key in sorted(table.keys() & {"imports", "locks-of", "chosen-python"}):
            raise error_at([path], key, f"{key} cannot be set in a platform", "remove the key")
        if not isinstance(like := table.pop("like", ""), str):
            raise error_at([path], "like", "like cannot be set so", 'write like = "PLATFORM"')
        model = self.read_platform(like, [*wanted_by, path]) if like else None
        inherited = msgspec.to_builtins(model) | {"locks-of": ()} if model else {}
        platform = convert(inherited | {"name": name, **table}, Platform, [path])
        if platform.name != name:
            problem = f"the platform is named {platform.name}, its file {name}"
            raise error_at([path], "name", problem, "remove the key", "wrong-name")
        if platform.rules > RULES:
            problem = f"needs build rules {platform.rules}, and this release has {RULES}"
            raise InputError("newer-format", f"{path} {problem}", "upgrade store")
        check_platform(platform, path)
        if model:
            locks_of = (like, *model.locks_of) if platform.runs_imports_of(model) else ()
            platform = msgspec.structs.replace(
                platform, like=(like, *model.like), locks_of=locks_of
            )
        imports = {
            registry: convert(dashed(read_toml(file), file), ImportFacts, [file])
            for registry, file in self.import_files().items()
        }
        return msgspec.structs.replace(platform, rules=RULES, imports=imports)

    def import_files(self) -> dict[Registry, str]:
        """Return the file in `imports/` of each registry that has one."""
        found = {name: self._find(f"imports/{name}.toml") for name in get_args(Registry)}
        return {name: file for name, file in found.items() if file}

    def system(self, name: str, wanted_by: Sequence[str]) -> System:
        """Read the build system `name`. Errors point to the recipe files `wanted_by`."""
        if name not in self._systems:
            path = self.part_path("system", name, wanted_by)
            self._systems[name] = convert(dashed(read_toml(path), path), System, [path])
        return self._systems[name]

    def part_names(self, kind: str) -> list[str]:
        """Return the names of all files of one `kind`: "platform", "system" or "template"."""
        directories = filter(
            os.path.isdir, (f"{directory}/{kind}s" for directory in self.directories)
        )
        files = {file for directory in directories for file in os.listdir(directory)}
        return sorted(file[:-5] for file in files if file.endswith(".toml"))

    def part_table(self, kind: str, name: str) -> Table:
        """Return the unvalidated TOML table of a platform, a build system or a template."""
        path = self.part_path(kind, name, ())
        return tidied(read_toml(path), path)

    def lock_to_write(self, file: RecipeFile, recipe: Recipe, platform: str) -> str:
        """Return where to write the lock file. Raises InputError if that is inside this tool."""
        if is_built_in(file.lock_directories[0]) and BUILT_IN not in self.directories[:-1]:
            raise InputError(
                "no-project",
                f"the lock file of {recipe.name} would be written into the installed tool",
                "lock it in a project, or give --recipes DIR to have it in DIR/locks",
            )
        return lock_path(file.lock_directories[0], recipe, platform)

    def _pins_file(self, name: str) -> RecipeFile:
        project = self.project
        if name != ALL_PINS:
            problem = f"{name} is a pin of the project, and has no recipe"
            raise InputError("unknown-recipe", problem, f"change it under [pypi] in {project.path}")
        path = self._find(f"{name}.toml", f"{name}/recipe.toml")
        if path and path not in self.ignored_files:
            problem = f"the pins under [pypi] are called {name}, and so is {path}"
            hint = "rename that recipe, or move its packages into [pypi] with `store migrate`"
            raise project.error(PIN_REGISTRY, problem, hint, "name-taken")
        recipe = recipe_to_lock(project.pin_tables, project.pin_options)
        locks = (f"{project.directory}/locks",)
        versions = {recipe.version: recipe}
        return RecipeFile(
            (project.path,), versions, recipe.version, locks, drafts=self.drafts, project=project
        )

    def _lock_directories(self, path: str) -> tuple[str, ...]:
        """Return the directories to search for the lock files of the recipe file `path`."""
        own, project = os.path.dirname(path), self.project
        homes = [project.directory] if project.path else []
        if is_built_in(path):
            users = self.directories[:-1]
            homes = [] if BUILT_IN in users else homes + users
        elif homes and f"{own}/".startswith(f"{project.directory.rstrip('/')}/"):
            homes = []
        return (*(f"{home}/locks" for home in homes), own)

    def _find(self, *names: str) -> str | None:
        """Return the file with one of `names` in the first recipe directory that has one."""
        for directory in self.directories:
            found = [path for name in names if self._is_file(path := f"{directory}/{name}")]
            if len(found) > 1:
                raise InputError("near-miss", f"{found[0]} would hide {found[1]}", "keep one")
            if found:
                return found[0]
            if directory != BUILT_IN:
                for name in names:
                    self._misnamed.check(directory, name)
        return None

    def _is_file(self, path: str) -> bool:
        return path in self.drafts or os.path.isfile(path)

    def _refuse_single_recipe_directory(self, name: str, found: str | None) -> None:
        """Raise InputError if --recipes names the recipe's own directory, not its parent."""
        for directory in self.directories:
            if found in (f"{directory}/{name}.toml", f"{directory}/{name}/recipe.toml"):
                return
            own = f"{directory}/recipe.toml"
            if os.path.basename(directory) == name and own != found and os.path.isfile(own):
                raise InputError(
                    "near-miss",
                    f"{own} would be ignored, as {directory} is given as a directory of recipes",
                    f"give {os.path.dirname(directory)} instead",
                )

    def part_path(self, kind: str, name: str, wanted_by: Sequence[str], key: str = "") -> str:
        path = None if "/" in name else self._find(f"{kind}s/{name}.toml")
        if path is None:
            where = f"{locate(wanted_by, key or kind)}: " if wanted_by else ""
            known = self.part_names(kind)
            hint = f"add {kind}s/{name}.toml to a recipe directory"
            if kind != "template":
                hint = f"choose one of {', '.join(known)}, or {hint}"
            raise InputError(
                f"unknown-{kind}",
                f"{where}there is no {kind} named {name}",
                suggest(name, known, hint),
            )
        return path


def is_built_in(path: str) -> bool:
    return path == BUILT_IN or path.startswith(f"{BUILT_IN}/")
