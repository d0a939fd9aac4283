"""Read one recipe file into a `Recipe` for each of its versions, and find their lock files."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.lockfile import Lock, lock_path, read_lock, relock_hint
from derivations.recipes.pin_requests_for_platform import NO_CHOICES, PinChoices, choices_of
from derivations.recipes.platforms import Platform
from derivations.recipes.project import Project
from derivations.recipes.python_versions import is_for_other_python, suits_python
from derivations.recipes.read_toml_files import (
    Drafts,
    Table,
    convert,
    dashed,
    error_at,
    locate,
    read_toml,
)
from derivations.recipes.recipe import Recipe

_SECTIONS = ("backend", "build", "check", "import", "run", "seal", "toolchain")
# Returns the path of a template, given its name and the files that ask for it.
FindTemplate = Callable[[str, Sequence[str]], str]


class RecipeFile(msgspec.Struct, frozen=True):
    """A parsed recipe file with all its versions. `paths` are the file and then its templates."""

    paths: tuple[str, ...]
    versions: dict[str, Recipe]
    default: str
    # The directories in which its lock files are looked for, in order. The last is its own.
    lock_directories: tuple[str, ...] = ()
    # For a package that has no recipe here, such as a pulled one: the step of its store path.
    stored: Step | None = None
    # For one pin of a project: its share of the project's lock file.
    lock: Lock | None = None
    drafts: Drafts = {}
    # For the recipe that locks a project's pins: that project.
    project: Project | None = None

    @property
    def path(self) -> str:
        return self.paths[0]

    def lock_to_read(self, recipe: Recipe, platform: Platform) -> str:
        """Return the path of the recipe's lock file: the first that exists, else the preferred."""
        paths = [
            lock_path(directory, recipe, name)
            for name in (platform.name, *platform.locks_of)
            for directory in self.lock_directories
        ]
        return next((p for p in paths if p in self.drafts or os.path.exists(p)), paths[0])

    def read_lock(self, recipe: Recipe, platform: Platform) -> Lock:
        """Return the recipe's lock. Raises InputError if it is missing, damaged or out of date."""
        if self.lock:
            return self.lock
        path = self.lock_to_read(recipe, platform)
        lock = read_lock(path, recipe, platform.name, self.drafts, self.choices(platform))
        if is_for_other_python(lock, platform):
            problem = f"{path} was solved for another Python than {platform.python}"
            raise InputError("stale-lock", problem, relock_hint(recipe, platform.name))
        return lock

    def choices(self, platform: Platform) -> PinChoices:
        """Return what its lock file must have been solved for, besides its `[import]`."""
        return choices_of(self.project, platform) if self.project else NO_CHOICES

    def choose(self, platform: Platform) -> Recipe | None:
        """Return the default version if it suits `platform`, else the first that does, or None.

        A version for the platform itself comes before one for a platform that it is like. One
        for another Python is returned only if there is no other.
        """
        names = (platform.name, *platform.like)

        def rank(recipe: Recipe) -> tuple[bool, bool, int]:
            distance = names.index(recipe.platform or names[-1])
            return not suits_python(recipe, platform), recipe.version != self.default, distance

        suited = (recipe for recipe in self.versions.values() if platform.takes(recipe.platform))
        return min(suited, key=rank, default=None)


def read_recipe_file(
    name: str, path: str, lock_directories: tuple[str, ...], drafts: Drafts, find: FindTemplate
) -> RecipeFile:
    """Read the recipe `name` from `path`, and merge its templates in. Raises InputError."""
    paths = [path]
    table = tidied(read_toml(path, drafts), path)
    versions = table.pop("versions", {})
    _check_versions(versions, name, paths)
    table = _with_template(table, paths, find)
    default = table.get("version", "")
    tables = [
        _merge(table, {**_with_template(tidied(own, path), paths, find), "version": version})
        for version, own in versions.items()
    ]
    if not versions or (default and (type(default) is not str or default not in versions)):
        tables.insert(0, table)
    recipes = [convert(own, Recipe, paths, str(own.get("version"))) for own in tables]
    if recipes[0].name != name:
        raise error_at(
            paths,
            "name",
            f"the recipe is named {recipes[0].name}, its file {name}",
            "rename one of them",
            "wrong-name",
        )
    by_version = {recipe.version: recipe for recipe in recipes}
    return RecipeFile(tuple(paths), by_version, default, lock_directories, drafts=drafts)


def _with_template(table: Table, paths: list[str], find: FindTemplate) -> Table:
    """Return `table` laid over its templates, and add their files to `paths`."""
    seen: list[str] = []
    while (name := table.pop("template", None)) is not None:
        path = find(str(name), paths)
        if path in seen:
            raise InputError("cycle", f"{path} is its own template", "remove one template key")
        seen.append(path)
        table = _merge(tidied(read_toml(path), path), table)
    paths += seen
    return table


def _check_versions(versions: Any, name: str, paths: Sequence[str]) -> None:
    if not isinstance(versions, dict) or not all(type(v) is dict for v in versions.values()):
        raise error_at(
            paths,
            "versions",
            "versions must hold one table a version",
            'write [versions."1.0"], with the quotes',
        )
    for version, own in versions.items():
        # TOML reads [versions.1.10] as the table 10 in the table 1.
        if inner := next((key for key in own if key[:1].isdigit()), ""):
            raise InputError(
                "bad-value",
                f"{locate(paths, '', f'{version}.{inner}')}: a version's dots need quotes",
                f'write [versions."{version}.{inner}"]',
            )
        if own.get("version", version) != version or own.get("name", name) != name:
            raise error_at(
                paths,
                version,
                f"the table of {version} sets another name or version",
                "remove that key, or move it above the first [table]",
            )


def _merge(base: Any, own: Any) -> Any:
    """Lay `own` over `base`: tables merge, lists grow, options and other values are replaced."""
    if isinstance(base, dict) and isinstance(own, dict):
        merged = {key: _merge(base[key], own[key]) for key in base.keys() & own.keys()}
        if isinstance(merged.get("options"), dict):
            merged["options"] |= own["options"]
        return base | own | merged
    if isinstance(base, list) and isinstance(own, list):
        known = {item for item in base if isinstance(item, str)}
        return base + [i for i in own if i not in (known if isinstance(i, str) else base)]
    return own


def tidied(table: Table, path: str) -> Table:
    """Return `table`, read from `path`, with dashes in its keys and with absolute file names."""
    table = dashed(table, path)
    for key in _SECTIONS:
        if isinstance(table.get(key), dict):
            table[key] = dashed(table[key], path)
    for key, tidy in (("source", dashed), ("case", tidied)):
        if isinstance(table.get(key), list):
            table[key] = [tidy(item, path) if type(item) is dict else item for item in table[key]]

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        return os.path.join(os.path.dirname(path), value) if type(value) is str and value else value

    for holder, key in _file_keys(table):
        if isinstance(holder, dict) and key in holder:
            holder[key] = anchor(holder[key])
    return table


def _file_keys(table: Table) -> Iterator[tuple[Any, str]]:
    yield table, "patches"
    yield table.get("build"), "file"
    yield table.get("check"), "file"
    yield table.get("check"), "files"
    if isinstance(table.get("source"), list):
        yield from ((source, "path") for source in table["source"])
