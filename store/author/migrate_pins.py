"""Move a project's recipe `pins`, which is one import, to `[pypi]`, where each pin is a path."""

import contextlib
import copy
import glob
import os
import tomllib
from typing import Any

import msgspec

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipe_file import RecipeFile
from derivations.recipes.lockfile import Pin, read_lock
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import ALL_PINS, PYTHON, PinOptions, PinTable
from derivations.recipes.recipe import Recipe, Seal
from store.author.edit_toml_files import appended
from store.author.init import Written
from store.author.write_pin_tables import pin_tables
from store.base.safe_user_file_edits import change_files
from store.context import Context
from store.errors import StoreError
from store.lock.solve_lock_files import Solved, solve_locks
from store.realise.resolve_names import Request


def migrate(context: Context) -> Written:
    """Move the packages of the project's recipe `pins` into `store.toml`, and remove the recipe.

    Each of its lock files becomes one in `locks/`, with the same files. If that cannot be, it
    raises an Error and changes nothing. If it is cut off, running it again finishes it.
    """
    project, directories = context.catalogue.project, context.catalogue.directories[:-1]
    project.require_present()
    old = Catalogue(project.recipes, msgspec.structs.replace(project, pins={}, pin_groups={}))
    if not old.has(ALL_PINS):
        return Written([], [f"there is nothing to move, as the project has no recipe {ALL_PINS}"])
    file = old.recipe(ALL_PINS)
    recipe, text = _as_tables(file)
    moved = _with_tables(project, file, text)
    stem = f"{file.lock_directories[0]}/{recipe.name}-{recipe.version}."
    old_locks = sorted(glob.glob(f"{glob.escape(stem)}*.lock"))
    locks: list[Solved] = []
    for path in old_locks:
        platform = path.removeprefix(stem).removesuffix(".lock")
        solving = copy.copy(context)
        solving.catalogue = Catalogue(directories, moved)
        solving.catalogue.ignored_files = {file.path}
        solving.catalogue.find_stored = context.catalogue.find_stored
        locks += _solved_alike(solving, platform, read_lock(path, recipe, platform).packages)
    changes = {solved.file: solved.replace for solved in locks}
    # A run that was cut off may have added the tables, and left its lock beside them.
    tables = (lambda _: None) if project.pins else appended(project.path, text)
    change_files(changes | {project.path: tables})
    for path in (*old_locks, file.path):
        os.unlink(path)
    if os.path.basename(file.path) == "recipe.toml":
        with contextlib.suppress(OSError):
            os.rmdir(os.path.dirname(file.path))
    elif not os.listdir(directory := os.path.dirname(file.path)):
        # git keeps no empty directory, and the project names this one.
        change_files({f"{directory}/.gitkeep": lambda _: b""})
    del context.catalogue
    return Written([project.path, *changes])


def _as_tables(file: RecipeFile) -> tuple[Recipe, bytes]:
    """Return the file's recipe, and the project's tables that say the same. Raises InputError."""
    recipe, *others = file.versions.values()
    hint = "keep the recipe as it is, which goes on working, or take that out of it"
    if others or not recipe.imports or recipe.imports.registry != "pypi":
        raise InputError("bad-value", f"{file.path} is not one import from PyPI", hint)
    options = {
        "requires": [name for name in recipe.requires if name != PYTHON],
        "build-requires": recipe.build_requires,
        "host-libraries": recipe.seal.host_libraries,
        "environment": recipe.environment,
    }
    seal = Seal(host_libraries=recipe.seal.host_libraries)
    carried = {"name", "version", "description", "import", *options}
    if (
        keys := msgspec.to_builtins(recipe).keys()
        - carried
        - {"seal" if recipe.seal == seal else ""}
    ):
        problem = f"{file.path} has {', '.join(sorted(keys))}, which [pypi] cannot hold"
        raise InputError("bad-value", problem, hint)
    return recipe, pin_tables(recipe.imports, options)


def _with_tables(project: Project, file: RecipeFile, text: bytes) -> Project:
    tables: dict[str, Any] = tomllib.loads(text.decode())
    pins = msgspec.convert(tables["pypi"], PinTable)
    options = msgspec.convert(tables.get("pypi-options", {}), PinOptions)
    if project.pins and (project.pins, project.pin_options) != (pins, options):
        problem = f"[pypi] has other pins than {file.path}"
        raise project.error("pypi", problem, "move them by hand, and remove that recipe")
    return msgspec.structs.replace(project, pins=pins, pin_options=options)


def _solved_alike(context: Context, platform: str, old: tuple[Pin, ...]) -> list[Solved]:
    """Solve the project's pins. Raises StoreError unless each is a file of the `old` ones."""
    locks = solve_locks(context, Request([ALL_PINS], platform), kept=old)
    digests = {pin.sha256.lower() for pin in old}
    pins = (pin for solved in locks if solved.name == ALL_PINS for pin in solved.lock.packages)
    if new := [pin.file for pin in pins if pin.sha256.lower() not in digests]:
        problem = f"the pins for {platform} would change, to {', '.join(new)}"
        hint = f"run `store lock {ALL_PINS} --platform {platform}` first, and check what it changes"
        raise StoreError("unsolvable", problem, hint)
    return locks
