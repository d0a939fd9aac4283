"""The tables of a project's pins from PyPI, and the names of the pins' store paths.

pins           the pins of `[pypi]` together, which is what the project ships
pins-local     those, with the pins of `[pypi-groups]` and what makes pins editable
pins+NAME      one pin with all that it needs, which users write as `pypi:NAME`
pypi+NAME      the files of one pin
editable+NAME  what makes Python import a pin's modules from its directory
"""

import re
from collections.abc import Iterator, Sequence

from derivations.addresses import parse_address, public_page
from derivations.errors import InputError
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.read_toml_files import error_at, locate
from derivations.recipes.recipe import (
    Build,
    Environment,
    Import,
    Name,
    Recipe,
    Registry,
    Relative,
    Requirement,
    Section,
    Sha256,
    Text,
)

# The pins' registry. Their table in store.toml has the same name.
PIN_REGISTRY: Registry = "pypi"
# What users write before the name of one pin.
PIN_PREFIX = f"{PIN_REGISTRY}:"
ALL_PINS = "pins"
LOCAL_PINS = "pins-local"
WITH_NEEDS = "pins+"
ONE_PIN = "pypi+"
EDITABLE = "editable+"
GROUP = "pypi-pins"
PYTHON = "python3"
_BOUND = r"\s*(?:[<>]=?|[=!~]=|===)\s*[\w.*+!-]+\s*"
_BOUNDS = re.compile(rf"\*|{_BOUND}(?:,{_BOUND})*")
_PLACES = ("index", "git", "url", "path")
_BELONGS_TO = {
    "rev": ("git",),
    "sha256": ("url",),
    "editable": ("path",),
    "subdirectory": ("git", "url", "path"),
}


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

    @property
    def own_source(self) -> str:
        """The address or path that it comes from, or "" if it comes from an index."""
        return self.git or self.url or self.path

    @property
    def is_wheel(self) -> bool:
        """Whether its own source is a wheel."""
        return self.own_source.partition("?")[0].endswith(".whl")

    @property
    def asks_for_build(self) -> bool:
        """Whether it has a key that only a build from source can honour."""
        keys = self.no_binary, self.build_requires, self.patches, self.build_dependencies
        return any(keys) or self.build != Build()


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


def check_pins(tables: Sequence[PinTable], options: PinOptions, path: str) -> None:
    """Raise InputError for a value of the pins' tables that would not work as meant."""
    for table in tables:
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
            if spec.git or spec.url:
                _check_address(name, spec, path)
            for problem, hint in _problems(spec):
                raise error_at([path], name, f"the pin {name} {problem}", hint)
    if options != PinOptions() and not any(tables):
        problem = "[pypi-options] has no effect, as [pypi] names no package"
        raise error_at([path], "pypi-options", problem, "name one, or remove the table")


def _check_address(name: str, spec: PinSpec, path: str) -> None:
    where, is_git = f"{locate([path], name)}: the pin {name}", bool(spec.git)
    address = parse_address(spec.own_source, where, paths=is_git, scp=is_git)
    is_web = address.scheme in ("http", "https")
    # ssh needs its user, which is no secret.
    if ":" in address.login.reveal() or (is_web and public_page(text := spec.own_source) != text):
        problem = f"{where} has a login or a token in its address"
        raise InputError("bad-address", problem, "move it to ~/.netrc, or to git's credentials")


def _problems(spec: PinSpec) -> Iterator[tuple[str, str]]:
    """Yield what is wrong with the keys of a pin, and a hint."""
    places = [key for key in _PLACES if getattr(spec, key)]
    if len(places) > 1:
        yield f"has both {places[0]} and {places[1]}", "keep one"
    for key, owners in _BELONGS_TO.items():
        if getattr(spec, key) and not set(places) & set(owners):
            yield f"has {key}, which needs {' or '.join(owners)}", "add that, or remove it"
    if spec.git.startswith("git+") or spec.url.startswith("git+") or "#" in spec.git + spec.url:
        hint = 'write git = "ADDRESS" or url = "ADDRESS", with rev, subdirectory or sha256 as keys'
        yield "has an address in pip's form", hint
    if spec.is_wheel and (spec.asks_for_build or spec.editable or spec.subdirectory):
        yield "is a wheel, and has keys for a build from source", "remove those, or give a source"
    if spec.no_binary is False and spec.asks_for_build:
        yield "has no-binary = false, and keys for a build from source", "keep one of them"
    if spec.build.system or spec.build.script or spec.build.file or spec.build.directory:
        hint = "use build.before, build.after or subdirectory; or give it a recipe of its own"
        yield "is built by its backend, and takes no system, script, file or directory", hint
    if any("@" in text for text in (*spec.dependencies, *spec.build_dependencies)):
        yield "has a dependency with an address", "give only its name, and a pin of its own"


def _bad_version(name: str, text: str, path: str) -> InputError:
    hint = 'write bounds as pip takes them, such as ">=14,<15" or "==14.1.0", or "*" for any'
    if re.fullmatch(r"[0-9][\w.*+!]*", text):
        hint = f'write "=={text}" for just that version, or ">={text}"'
    return error_at([path], name, f"the version of {name} in [pypi] cannot be {text!r}", hint)


def requirement_text(name: str, spec: PinSpec) -> str:
    extras = f"[{','.join(spec.extras)}]" if spec.extras else ""
    marker = f" ; {spec.marker}" if spec.marker else ""
    return f"{name}{extras}{spec.version.removeprefix('*')}{marker}"


def recipe_to_lock(tables: Sequence[PinTable], options: PinOptions) -> Recipe:
    """Return all the pins as one recipe with an `[import]`. It is locked, and never built."""
    texts = dict.fromkeys(requirement_text(*pin) for table in tables for pin in specs_of(table))
    return Recipe(
        ALL_PINS,
        "pypi",
        description="The project's pins from PyPI",
        group=GROUP,
        requires=(PYTHON, *options.requires),
        build_requires=options.build_requires,
        imports=Import(
            PIN_REGISTRY, tuple(texts), options.omit, options.prefer, hashes=options.hashes
        ),
    )


def path_name(text: str) -> str:
    """Return the name of the store path that `pypi:NAME` means. Any other text stays as it is."""
    if not text.startswith(PIN_PREFIX):
        return text
    name, at, version = text.removeprefix(PIN_PREFIX).partition("@")
    return f"{WITH_NEEDS}{project_name(name)}{at}{version}"


def names_pins(text: str) -> bool:
    """Return whether `NAME[@VERSION]` has one of the forms that a project with pins keeps."""
    name = path_name(text).partition("@")[0]
    return name in (ALL_PINS, LOCAL_PINS) or name.startswith((WITH_NEEDS, ONE_PIN, EDITABLE))
