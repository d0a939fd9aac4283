"""The variables that lead imported programs to their directories. `folders.toml` lists them."""

import functools
import glob
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from derivations.recipes.recipe import Environment
from store.base.templates import template_path


def folder_variables(registry: str, out: str, is_wanted: Callable[[str], bool]) -> Environment:
    """The variables for the directories that `out` holds, and that `is_wanted`."""
    variables: Environment = {}
    for name, patterns in _table().get(registry, {}).items():
        is_text = isinstance(patterns, str)
        found = [
            f"$prefix/{path}"
            for pattern in ([patterns] if is_text else patterns)
            for path in sorted(glob.glob(pattern, root_dir=out))
            if is_wanted(path)
        ]
        if found:
            variables[name] = found[-1] if is_text else tuple(found)
    return variables


def paths_in(tables: Iterable[Environment]) -> list[str]:
    """The paths of the prefix that the variables name."""
    values = (value for table in tables for value in table.values())
    items = (item for value in values for item in ([value] if isinstance(value, str) else value))
    return [item.removeprefix("$prefix/") for item in items if item.startswith("$prefix/")]


def optional_folders(registry: str) -> list[str]:
    return list(_table()["optional"].get(registry, ()))


@functools.cache
def _table() -> dict[str, Any]:
    with open(template_path("imports", "folders.toml"), "rb") as file:
        return tomllib.load(file)
