"""The tables of a project's pins from PyPI, and the names of the pins' store paths.

pins           the pins of `[pypi]` together, which is what the project ships
pins-local     those, with the pins of `[pypi-groups]` and what makes pins editable
pins+NAME      one pin with all that it needs, which users write as `pypi:NAME`
pypi+NAME      the files of one pin
editable+NAME  what makes Python import a pin's modules from its directory
"""

import re
from collections.abc import Iterator, Sequence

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
from derivations.recipes.source_key_checks import misplaced_keys
from derivations.url_parsing import parse_address, public_page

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


class PinSpec(Section, frozen=True):
    """What a project asks of one PyPI package.

    Give at most one of `index`, `git`, `url` and `path`. Each of `build-requires`, `patches`,
    `build` and `build-dependencies` makes `store` build the pin from source.
    """

    version: Text = "*"
    """Bounds on the version as pip takes them, such as `">=14,<15"`, or `"*"` for any version."""
    extras: tuple[Name, ...] = ()
    """The package's extras to install."""
    marker: Text = ""
    """An environment marker, as after the semicolon of a requirement. The package is installed only
    if the marker is true for the platform.
    """
    remove: tuple[Relative, ...] = ()
    """Patterns of files to delete from the pin. Use `remove` when two pins have a file of the same
    name.
    """
    keep_links: tuple[Relative, ...] = ()
    """Patterns of the pin's symbolic links that stay as they were written, even if they lead
    nowhere.
    """
    keep_prefixes: tuple[Relative, ...] = ()
    """Patterns of the pin's files in which absolute prefixes are not rewritten."""
    host_libraries: tuple[Text, ...] = ()
    """Shared libraries that the pin may load from the host."""
    index: Name = ""
    """The only index from which this pin may come. Give a name from `[indexes]` in the settings."""
    git: Text = ""
    """The address of a git repository from which the pin is built."""
    url: Text = ""
    """The address of a wheel or of a source archive."""
    path: Text = ""
    """A directory, a wheel or a source archive, relative to `store.toml`."""
    rev: Text = ""
    """With `git`: a tag, a branch or a commit's full hash. Default: the repository's default
    branch.
    """
    sha256: Sha256 = ""
    """With `url`: the SHA-256 that the file must have."""
    subdirectory: Relative = ""
    """With `git`, `url` or `path`: the directory of the source that holds the Python project."""
    editable: bool = False
    """With `path`: if true, the project's environment imports the package's modules from your
    directory, so an edit needs no build.
    """
    no_binary: bool | None = None
    """If true, the pin is built from its source distribution even if there is a wheel. Default:
    what `no-binary` under `[pypi-options]` says.
    """
    requires: tuple[Requirement, ...] = ()
    """Recipes with the libraries that the pin loads."""
    build_requires: tuple[Requirement, ...] = ()
    """Recipes that the pin's build needs, or other pins as `pypi:NAME`."""
    patches: tuple[Text, ...] = ()
    """Patch files to apply to the pin's source, relative to `store.toml`."""
    build: Build = Build()
    """Changes to the pin's build, such as `environment`, `args`, `before` and `after`. A pin cannot
    have `system`, `script`, `file` or `directory`.
    """
    dependencies: tuple[Text, ...] = ()
    """Corrections to the pin's run-time requirements. Each item is added, or replaces the
    requirements that the pin's metadata has on the same package.
    """
    build_dependencies: tuple[Text, ...] = ()
    """Corrections to the pin's build requirements. Each item is added, or replaces the build
    requirements that the pin's source has on the same package.
    """
    omit: tuple[Name, ...] = ()
    """Packages that the pin's metadata asks for, but that are not to be installed for it."""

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
    """Choices that apply to all pins of the project."""

    requires: tuple[Requirement, ...] = ()
    """Recipes with libraries that the pins load. A Python package that one of these recipes
    provides is not taken from PyPI.
    """
    build_requires: tuple[Requirement, ...] = ()
    """Recipes that are present when a pin is built from source."""
    omit: tuple[Text, ...] = ()
    """Packages to leave out even if pins ask for them. A package that only the omitted packages
    need is left out too.
    """
    prefer: tuple[Text, ...] = ()
    """Bounds on packages that the project gets only as dependencies. A package listed here is not
    installed unless a pin needs it.
    """
    hashes: dict[Name, tuple[Sha256, ...]] = {}
    """For each package, the SHA-256s that its file may have, as with pip's `--hash`. If you use
    `hashes`, every pin needs an entry.
    """
    host_libraries: tuple[Text, ...] = ()
    """Shared libraries that any pin may load from the host."""
    environment: Environment = {}
    """Variables that are set wherever the project's pins are used."""
    no_binary: bool | tuple[Name, ...] = False
    """The names of the pins to build from source, or `true` for all pins. A pin's own `no-binary`
    wins over the one in `[pypi-options]`.
    """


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
    for _, problem, hint in misplaced_keys(spec, _PLACES):
        yield problem, hint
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
