"""The tables `[pypi]` and `[pypi-options]` of a project, and the names of its pins' store paths.

pins        all the pins together
pins+NAME   one pin with all that it needs, which users write as `pypi:NAME`
pypi+NAME   the files of one pin
"""

import re
from collections.abc import Iterator

import msgspec

from derivations.errors import InputError
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.read_toml_files import error_at
from derivations.recipes.recipe import (
    Build,
    Environment,
    Import,
    Name,
    Recipe,
    Relative,
    Requirement,
    Section,
    Sha256,
    Text,
)

ALL_PINS = "pins"
WITH_NEEDS = "pins+"
ONE_PIN = "pypi+"
GROUP = "pypi-pins"
PYTHON = "python3"
_BOUND = r"\s*(?:[<>]=?|[=!~]=|===)\s*[\w.*+!-]+\s*"
_BOUNDS = re.compile(rf"\*|{_BOUND}(?:,{_BOUND})*")


class PinSpec(Section, frozen=True):
    """What a project asks of one PyPI package."""

    version: Text = "*"
    extras: tuple[Name, ...] = ()
    # An environment marker, as after the semicolon of a requirement.
    marker: Text = ""
    # These two are the keys of a recipe's `[seal]`.
    remove: tuple[Relative, ...] = ()
    host_libraries: tuple[Text, ...] = ()
    # One of these four says where it comes from. `index` is a name in the settings.
    index: Name = ""
    git: Text = ""
    url: Text = ""
    path: Text = ""
    rev: Text = ""
    sha256: Sha256 = ""
    subdirectory: Relative = ""
    editable: bool = False
    # None leaves it to `[pypi-options]`.
    no_binary: bool | None = None
    # These four are the keys of a recipe.
    requires: tuple[Requirement, ...] = ()
    build_requires: tuple[Requirement, ...] = ()
    patches: tuple[Text, ...] = ()
    build: Build = Build()
    # These correct its metadata. A requirement takes the place of those on the same package.
    dependencies: tuple[Text, ...] = ()
    build_dependencies: tuple[Text, ...] = ()
    omit: tuple[Name, ...] = ()


class PinOptions(Section, frozen=True):
    """The `[pypi-options]` table: what holds for all of a project's pins."""

    requires: tuple[Requirement, ...] = ()
    build_requires: tuple[Requirement, ...] = ()
    omit: tuple[Text, ...] = ()
    prefer: tuple[Text, ...] = ()
    hashes: dict[Name, tuple[Sha256, ...]] = {}
    host_libraries: tuple[Text, ...] = ()
    environment: Environment = {}
    # As pip's --no-binary: all the pins, or those that it names.
    no_binary: bool | tuple[Name, ...] = False


# Text stands for a table with only `version`. Each table of a list is a requirement of its own.
PinTable = dict[Name, Text | PinSpec | tuple[PinSpec, ...]]


def specs_of(table: PinTable) -> Iterator[tuple[str, PinSpec]]:
    """Yield each requirement of a `[pypi]` table, with the package's name as it is written."""
    for name, value in table.items():
        for spec in value if isinstance(value, tuple) else [value]:
            yield name, PinSpec(spec) if isinstance(spec, str) else spec


def check_pins(table: PinTable, options: PinOptions, path: str) -> None:
    """Raise InputError for a value of the two tables that would not work as meant."""
    spelt: dict[str, str] = {}
    for name, value in table.items():
        if (other := spelt.setdefault(project_name(name), name)) != name:
            problem = f"{other} and {name} in [pypi] are one package"
            raise error_at([path], name, problem, "keep one", "duplicate-key")
        if value == ():
            raise error_at([path], name, f"{name} in [pypi] is an empty list", 'write "*"')
    for name, spec in specs_of(table):
        if not _BOUNDS.fullmatch(spec.version):
            raise _bad_version(name, spec.version, path)
        for key in msgspec.to_builtins(spec).keys() - PinSpec.__struct_encode_fields__[:5]:
            raise error_at([path], name, f"{key} does not work yet", "remove it", "not-yet")
    if options.no_binary:
        raise error_at([path], "no-binary", "no-binary does not work yet", "remove it", "not-yet")
    if options != PinOptions() and not table:
        problem = "[pypi-options] has no effect, as [pypi] names no package"
        raise error_at([path], "pypi-options", problem, "name one, or remove the table")


def _bad_version(name: str, text: str, path: str) -> InputError:
    hint = 'write bounds as pip takes them, such as ">=14,<15" or "==14.1.0", or "*" for any'
    if re.fullmatch(r"[0-9][\w.*+!]*", text):
        hint = f'write "=={text}" for just that version, or ">={text}"'
    return error_at([path], name, f"the version of {name} in [pypi] cannot be {text!r}", hint)


def recipe_to_lock(table: PinTable, options: PinOptions) -> Recipe:
    """Return all the pins as one recipe with an `[import]`. It is locked, and never built."""
    texts = []
    for name, spec in specs_of(table):
        extras = f"[{','.join(spec.extras)}]" if spec.extras else ""
        marker = f" ; {spec.marker}" if spec.marker else ""
        texts.append(f"{name}{extras}{spec.version.removeprefix('*')}{marker}")
    return Recipe(
        ALL_PINS,
        "pypi",
        description="The project's pins from PyPI",
        group=GROUP,
        requires=(PYTHON, *options.requires),
        build_requires=options.build_requires,
        imports=Import("pypi", tuple(texts), options.omit, options.prefer, hashes=options.hashes),
    )


def path_name(text: str) -> str:
    """Return the name of the store path that `pypi:NAME` means. Any other text stays as it is."""
    if not text.startswith("pypi:"):
        return text
    name, at, version = text.removeprefix("pypi:").partition("@")
    return f"{WITH_NEEDS}{project_name(name)}{at}{version}"


def names_pins(text: str) -> bool:
    """Return whether `NAME[@VERSION]` has one of the forms that a project with pins keeps."""
    name = path_name(text).partition("@")[0]
    return name == ALL_PINS or name.startswith((WITH_NEEDS, ONE_PIN))
