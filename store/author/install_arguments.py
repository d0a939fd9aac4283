"""Read what a user names to `store install`: a recipe, a PyPI package or a conda package."""

import os
import re
from typing import Literal, NamedTuple, cast, get_args
from urllib.parse import quote

from derivations.catalogue import Catalogue
from derivations.errors import InputError
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.registries import rules_of
from derivations.url_parsing import redacted
from store.registries.pypi.sdist_metadata import Sdist

Origin = Literal["recipe", "pypi", "conda"]
# Two letters of a shorter name are too much of it to be a slip of the hand.
_LONG_NAME = 6
_WITH_ADDRESS = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(\[[^]]*\])?\s*@\s*([a-z+]+:|[./])")
_NOT_PYTHON = "`store new` takes a source that is not Python's"


class Spec(NamedTuple):
    """A package's `name`, and the `text` that asks its `origin` for it, with any version."""

    origin: Origin
    name: str
    text: str


def split_origin(text: str) -> tuple[Origin | None, str]:
    """Return the `recipe:`, `pypi:` or `conda:` with which `text` starts, if any, and the rest."""
    start, colon, rest = text.strip().partition(":")
    if colon and start in get_args(Origin):
        return cast(Origin, start), rest.strip()
    if colon and re.fullmatch(r"[a-z]+", start) and not rest.startswith(("/", ":")):
        problem = f"{redacted(text)} starts with {start}:, which is no origin of packages"
        raise InputError("bad-value", problem, "write recipe:, pypi: or conda:")
    return None, text.strip()


def read_spec(catalogue: Catalogue, text: str) -> Spec:
    """Return what `text` asks for. A bare name is a recipe if there is one, and else from PyPI."""
    origin, rest = split_origin(text)
    if origin == "conda":
        return Spec(origin, rules_of(origin).name_in(rest), rest)
    if origin != "recipe" and rest.startswith((".", "/")):
        return _at_path(rest)
    if origin != "recipe" and (found := _WITH_ADDRESS.match(rest)):
        return Spec("pypi", project_name(found[1]), rest)
    if not (found := re.match(r"[A-Za-z0-9][\w.+-]*", rest)) or "/" in rest:
        hint = f"give a name, 'NAME @ ADDRESS' or ./PATH; {_NOT_PYTHON}"
        raise InputError("bad-value", f"{redacted(text)!r} names no package", hint)
    name, version = found[0], rest[found.end() :]
    if origin == "recipe" or (not origin and catalogue.has(name)):
        if version and not version.startswith("@"):
            problem = f"{name} is a recipe, which takes no bounds such as {version}"
            raise InputError("bad-value", problem, f"write {name}@VERSION, or pypi:{rest}")
        return Spec("recipe", name, rest)
    if not origin:
        _refuse_near_miss(catalogue, name)
    if version.startswith("@"):
        problem = f"{name} is no recipe, and PyPI's versions are not written with @"
        raise InputError("bad-value", problem, f"write {name}=={version[1:]}")
    return Spec("pypi", project_name(name), rest)


def _at_path(text: str) -> Spec:
    """Return the Python package in the directory or archive `text`, which may end in extras."""
    found = re.fullmatch(r"(.*?)(\[[\w ,.-]*\])?", text, re.DOTALL)
    path, extras = found.groups("") if found and not os.path.exists(text) else (text, "")
    is_wheel = path.endswith(".whl") and os.path.isfile(path)
    name = os.path.basename(path).partition("-")[0] if is_wheel else Sdist(path).stated().name
    if not name:
        problem = f"{path} is no Python package that states its name"
        hint = f"check the path, or write 'NAME @ {path}'; {_NOT_PYTHON}"
        raise InputError("bad-value", problem, hint)
    return Spec("pypi", project_name(name), f"{name}{extras} @ file:{quote(os.fsencode(path))}")


def _refuse_near_miss(catalogue: Catalogue, name: str) -> None:
    """Raise InputError for a misspelt recipe, since a stranger may have that name on PyPI."""
    project, most = catalogue.project, 2 if len(name) >= _LONG_NAME else 1
    own = catalogue.names(project.recipes)
    for recipe in (*own, *(text.partition("@")[0] for text in project.packages)):
        if not catalogue.is_pin(recipe) and _edits(name.lower(), recipe.lower()) <= most:
            problem = f"there is no recipe {name}, but the project has {recipe}"
            raise InputError("near-miss", problem, f"write {recipe}, or pypi:{name} if you mean it")


def _edits(first: str, second: str) -> int:
    """Return how many letters must be added, removed or replaced to turn one word into another."""
    row = list(range(len(second) + 1))
    for count, letter in enumerate(first, 1):
        above, row = row, [count]
        for at, other in enumerate(second):
            row.append(min(row[at] + 1, above[at + 1] + 1, above[at] + (letter != other)))
    return row[-1]
