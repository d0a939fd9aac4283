"""The project file, `store.toml`. docs/projects.md is its manual.

The text below each field is for users: docs/reference/project.md shows it.
"""

import datetime
import os
import re
import stat
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, get_args

import msgspec

from derivations.errors import InputError, suggest
from derivations.recipes.cpu_architectures import ProcessorName
from derivations.recipes.misspelt_file_names import MisnamedFileFinder
from derivations.recipes.project_pin_tables import (
    ALL_PINS,
    PinOptions,
    PinSpec,
    PinTable,
    check_pins,
)
from derivations.recipes.read_toml_files import (
    NO_DRAFTS,
    Drafts,
    Table,
    convert,
    dashed,
    error_at,
    read_toml,
)
from derivations.recipes.recipe import (
    BackendName,
    Language,
    Name,
    PythonSeries,
    Requirement,
    Section,
    Text,
)

PROJECT_FILE = "store.toml"
_SETTINGS = ("pull-from", "push-to", "trusted-keys", "signing-key", "references", "registries")
Value = bool | int | str | list[str]


class FlagSet(Section, frozen=True):
    """Extra compiler flags for each language, and linker flags."""

    c: tuple[Text, ...] = ()
    """Compiler flags for C."""
    cxx: tuple[Text, ...] = ()
    """Compiler flags for C++."""
    fortran: tuple[Text, ...] = ()
    """Compiler flags for Fortran."""
    cuda: tuple[Text, ...] = ()
    """Compiler flags for CUDA."""
    hip: tuple[Text, ...] = ()
    """Compiler flags for HIP."""
    link: tuple[Text, ...] = ()
    """Flags that are added when a compiler links."""
    lto: bool | None = None
    """Turns link-time optimisation on or off for C, C++ and Fortran. A case that leaves `lto` out
    does not change whether link-time optimisation is on.
    """

    @property
    def words(self) -> dict[str, tuple[str, ...]]:
        return {key: getattr(self, key) for key in (*get_args(Language), "link")}


class FlagCondition(Section, frozen=True):
    """The condition of a `[[flags.case]]`. The condition needs at least one key."""

    package: Requirement | Annotated[tuple[Requirement, ...], msgspec.Meta(min_length=1)] = ""
    """The case applies only to this package, or to these packages. Write a project's pin as
    `pypi:NAME`.
    """
    processor: ProcessorName | None = None
    """The case applies only on platforms for this processor."""

    @property
    def packages(self) -> tuple[str, ...]:
        texts = (self.package,) if isinstance(self.package, str) else self.package
        return tuple(filter(None, texts))


class FlagCase(FlagSet, frozen=True):
    """Further compiler flags for some packages, for one processor, or for both."""

    when: FlagCondition = FlagCondition()
    """The packages or the processor that these flags are for."""


class Flags(FlagSet, frozen=True):
    """Compiler flags that are added to every call of a compiler, after the build's own flags.

    Each item of a list is one flag.
    """

    skip: tuple[Requirement, ...] = ()
    """Packages that are built without these flags. A package in `skip` still gets the flags of a
    case that names it.
    """
    case: tuple[FlagCase, ...] = ()
    """Further flags that apply only under a condition."""


class Accepted(Section, frozen=True):
    """A finding that `store scan` lets pass for a limited time."""

    id: Text
    """The advisory's id, one of its aliases, or the text of a licence."""
    reason: Text
    """Why the finding does not matter for this project."""
    until: datetime.date
    """The last day on which the finding is accepted, such as `2027-06-30`, without quotes."""
    package: Text = ""
    """The one package for which the finding is accepted. Default: every package."""


class ScanPolicy(Section, frozen=True):
    """What `store scan` accepts.

    A licence is an SPDX id or a name, in which `*` stands for any text.
    """

    accept: tuple[Accepted, ...] = ()
    """Findings that are accepted for a limited time."""
    allow_licenses: tuple[Text, ...] = ()
    """If this list is not empty, every package's licence must match one of its items."""
    deny_licenses: tuple[Text, ...] = ()
    """Licences that no package may have, even if they match `allow-licenses`."""


class ProjectFile(Section, frozen=True):
    name: Name = ""
    """The project's name, which its pushes, its root and its module file get. Without `name`,
    pushes and the root are named after the project's directory, and the module file is named after
    the first package.
    """
    id: Name = ""
    """A text that tells this project from another project of the same name. `store init` generates
    the project's `id`, which has nothing to do with the ids of store paths.
    """
    packages: tuple[Requirement, ...] = ()
    """The project's packages. A command works on these packages if you give it no package name."""
    recipes: tuple[Text, ...] = ()
    """The project's recipe directories, relative to `store.toml`."""
    platform: Name = ""
    """The platform for which the project is built. Default: the platform that its recipes name, or
    else `el8_amd64_gcc13`.
    """
    python: PythonSeries = ""
    """The version of Python for the whole project. Default: the platform's own Python. Run
    `store lock` after you change `python`.
    """
    stand_ins: tuple[Requirement, ...] = ()
    """Recipes that are used in place of the imported packages which they provide."""
    set: dict[str, Any] = {}
    """Values for the options and versions of recipes, as with `--set`. For example, write
    `lib.version = "1"` or `lib.fast = true`.
    """
    flags: Flags = Flags()
    """Compiler flags for all builds of the project."""
    targets: dict[BackendName, tuple[Text, ...]] = {}
    """For `rocm` and `cuda`, the GPU targets for which the project's variants and GPU libraries are
    built. For `cpu`, the CPU targets of the recipes that set `cpu-targets`.
    """
    develop: dict[Name, Text] = {}
    """For each package that it names, the development checkout from which that package is built.
    `store develop` writes this table.
    """
    scan: ScanPolicy = ScanPolicy()
    """The findings and licences that `store scan` accepts."""
    # Planning checks its values, as that takes the registries' rules.
    replace: dict[Text, Any] = {}
    """Libraries to replace without compiling their dependants again. For a recipe, write `zlib =
    "zlib@1.3.2"`. For a pin, write `"conda:openssl" = "3.6.5"`.
    """
    pins: PinTable = msgspec.field(default_factory=dict, name="pypi")
    """The PyPI packages that the project asks for. Each value is a text with bounds on the version,
    such as `">=14,<15"`, or a table of keys. A list of tables gives several requirements on one
    package.
    """
    pin_groups: dict[Name, PinTable] = msgspec.field(default_factory=dict, name="pypi-groups")
    """The pin groups, each of which is a table like `[pypi]`. The pins of a pin group are for local
    work, and are not exported, pushed or published.
    """
    pin_options: PinOptions = msgspec.field(default=PinOptions(), name="pypi-options")
    """Choices that apply to all pins of the project."""

    @property
    def pin_tables(self) -> list[PinTable]:
        """Those of `[pypi]` and of the groups that name a pin."""
        return list(filter(None, (self.pins, *self.pin_groups.values())))


class Project(ProjectFile, frozen=True):
    """A checked store.toml, with absolute directories. If `path` is empty, there is no project.

    If it has pins, `packages` include the name for all of them.
    """

    set: dict[str, dict[str, Value]] = {}
    path: str = ""
    # For `store run`: the content digest that each development checkout had at its last build.
    as_built: dict[str, str] = {}

    @property
    def directory(self) -> str:
        return os.path.dirname(self.path)

    @property
    def title(self) -> str:
        """The project's name in caches and roots: `name`, else its directory's. Empty if none."""
        return self.name or (self.path and name_for(self.directory))

    def require_present(self) -> None:
        """Raise InputError if there is no project."""
        if not self.path:
            hint = "change to the project's directory, give --project, or run `store init`"
            raise InputError("no-project", f"there is no {PROJECT_FILE} here or above", hint)

    def require_same(self, other_id: str, holder: str) -> None:
        """Raise InputError if `holder` has this project's name from a project with another id."""
        if self.id and other_id not in ("", self.id):
            problem = f"{holder} belongs to another project that is also named {self.title}"
            hint = f'choose another name; if both are one project, write id = "{other_id}"'
            raise self.error("name", problem, hint, "name-taken")

    def is_named_by(self, names: Sequence[str]) -> bool:
        """Return whether `names` are exactly the project's packages."""
        return bool(self.packages) and set(names) == set(self.packages)

    def error(self, key: str, problem: str, hint: str, reason: str = "bad-value") -> InputError:
        return error_at([self.path], key, problem, hint, reason)


def name_for(directory: str) -> str:
    """Return a valid project name made from the last part of `directory`."""
    text = re.sub(r"[^A-Za-z0-9_.+-]+", "-", os.path.basename(directory))
    return text.strip("_.+-")[:100] or "project"


def find_project(directory: str) -> str:
    """Return the path of the store.toml in `directory` or its nearest ancestor, or ''.

    Raises InputError for one that anybody could have put there, as in /tmp.
    """
    if not os.path.lexists(f"{directory}/{PROJECT_FILE}"):
        MisnamedFileFinder().check(directory, PROJECT_FILE)
    while not os.path.lexists(path := os.path.join(directory, PROJECT_FILE)):
        if directory == (directory := os.path.dirname(directory)):
            return ""
    if os.stat(directory).st_mode & stat.S_IWOTH and os.lstat(path).st_uid not in (0, os.getuid()):
        problem = f"{path} is another user's, in a directory that all can write to"
        raise InputError("foreign-project", problem, f"to use it, give --project {path}")
    return path


def read_project(path: str, drafts: Drafts = NO_DRAFTS) -> Project:
    """Read and check a project file, or the one in the directory `path`. Raises InputError."""
    path = os.path.abspath(os.path.join(path, PROJECT_FILE) if os.path.isdir(path) else path)
    table = dashed(read_toml(path, drafts), path)
    project = Project(path=path)
    for key in _SETTINGS:
        if key in table:
            problem = f"{key} is a setting: a project says what to build, not whom to trust"
            raise project.error(key, problem, "move it to your settings file", "unknown-key")
    if isinstance(options := table.get("pypi-options"), dict):
        table["pypi-options"] = dashed(options, path)
    groups = table.get("pypi-groups")
    groups = groups if isinstance(groups, dict) else {}
    for name in (name for name, pins in groups.items() if not isinstance(pins, dict)):
        hint = 'write [pypi-groups.dev], and below it pins as under [pypi], such as pytest = "*"'
        raise project.error(name, f"{name} in [pypi-groups] is not a table of pins", hint)
    for pins in (table.get("pypi"), *groups.values()):
        if isinstance(pins, dict):
            _check_dots(project, pins)
            pins |= {name: dashed(v, path) for name, v in pins.items() if isinstance(v, dict)}
    file = convert(table, ProjectFile, [path])
    _check(project, file)
    check_pins(file.pin_tables, file.pin_options, path)
    given: dict[str, dict[str, Value]] = {}
    for key, value in _flattened(file.set):
        package, _, option = key.rpartition(".")
        _check_value(project, package, option, value)
        if option in given.setdefault(package, {}):
            raise project.error(option, f"[set] gives {key} twice", "keep one", "duplicate-key")
        given[package][option] = value
    recipes = tuple(_recipe_directory(project, text) for text in file.recipes)
    fields = msgspec.structs.asdict(file)
    develop = {name: _checkout(project, name, text) for name, text in file.develop.items()}
    fields.update(recipes=recipes, set=given, develop=develop, path=path)
    if file.pin_tables and ALL_PINS not in file.packages:
        fields.update(packages=(*file.packages, ALL_PINS))
    return Project(**fields)


def _check(project: Project, file: ProjectFile) -> None:
    for case in file.flags.case:
        if case.when == FlagCondition():
            hint = 'give when.package = "NAME", or when.processor = "x86_64"'
            raise project.error("case", "[[flags.case]] has no condition", hint)
    tables = (file.flags, *file.flags.case)
    for language, words in (item for table in tables for item in table.words.items()):
        for word in words:
            if not word or re.search(r"^\s|\s-", word):
                hint = 'give one word an item, as in ["-O3", "-g"]'
                raise project.error(language, f"{word!r} in [flags] is not one flag", hint)
    for accepted in file.scan.accept:
        if not accepted.reason.strip():
            problem = f"[[scan.accept]] gives no reason for {accepted.id}"
            raise project.error("reason", problem, "say why it does not matter here")
    for backend, targets in file.targets.items():
        if not targets or any(len(_items(target)) != 1 for target in targets):
            hint = 'give one target an item, as in rocm = ["gfx90a", "gfx942"]'
            raise project.error(backend, f"[targets] {backend} is not a list of targets", hint)


def _check_dots(project: Project, pins: Table) -> None:
    """Raise InputError for `zope.interface = "*"`, which TOML reads as a table `zope`."""
    for name, value in pins.items():
        for key, inner in value.items() if isinstance(value, dict) else ():
            is_pin = isinstance(inner, dict) or str(inner).startswith(tuple("*<>=!~"))
            if is_pin and key.replace("_", "-") not in PinSpec.__struct_encode_fields__:
                problem = f"unknown key {key} in pypi.{name}"
                hint = f"if the package is called {name}.{key}, put that name in quotes"
                hint = suggest(key, PinSpec.__struct_encode_fields__, hint)
                raise project.error(name, problem, hint, "unknown-key")


def _flattened(table: Table, above: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of the nested `table` with its dotted key, such as `lib.fast`."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{above}{key}.")
        else:
            yield above + key, value


def _check_value(project: Project, package: str, option: str, value: Any) -> None:
    if not (package and option):
        hint = f'write {option or package}.version = "..." or {option or package}.OPTION = ...'
        if option.replace("_", "-") in ProjectFile.__struct_encode_fields__:
            hint = f"move {option} above the first [table], as all below one belongs to it"
        raise project.error(option, f"[set] {package}{option} names no package and option", hint)
    label = f"[set] {package}.{option}"
    if option == "version" and not (value and isinstance(value, str)):
        raise project.error(package, f"{label} is not a version", 'put it in quotes, as in "1.10"')
    if isinstance(value, list):
        if not all(isinstance(item, str) and _items(item) == [item] for item in value):
            hint = "write each item in quotes, with no space, comma or semicolon in it"
            raise project.error(package, f"{label} has an item that is not one word", hint)
    elif not isinstance(value, bool | int | str) or "\0" in str(value):
        raise project.error(package, f"{label} cannot be {value!r}", "give text in quotes")


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,;\0]+", text)


def _checkout(project: Project, name: str, text: str) -> str:
    if not text:
        raise project.error(name, f"[develop] {name} is empty", "give the checkout's directory")
    directory = os.path.expanduser(os.fsdecode(text.encode()))
    return os.path.realpath(os.path.join(project.directory, directory))


def _recipe_directory(project: Project, text: str) -> str:
    directory = os.path.normpath(os.path.join(project.directory, os.fsdecode(text.encode())))
    if not (text and os.path.isdir(directory)):
        problem = f"the recipe directory {directory if text else repr(text)} does not exist"
        hint = f"give it relative to {PROJECT_FILE}, with / between its parts"
        raise project.error("recipes", problem, hint, "no-recipe-folder")
    return directory
