"""Read a pyproject.toml: its standard tables, and what `uv sync` takes from `[tool.uv]`."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace
from packaging.dependency_groups import resolve_dependency_groups
from packaging.markers import InvalidMarker, Marker
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from derivations.errors import InputError, suggest
from derivations.recipes.project_pin_tables import PinSpec
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.read_toml_files import Table, convert, locate, read_text
from derivations.url_parsing import without_logins
from store.author.other_tools.parse_pip_requirement import read_requirement, with_absolute_path
from store.author.other_tools.pip_requirements import add_constraint, read_requirements
from store.author.other_tools.requested_packages import AskedPin, PackageList
from store.author.read_python_metadata import indexes_of_tools, read_python_project
from store.registries.pypi.read_toml_1_1 import read_other_toml

# These keys of [tool.uv] would change what is installed. The rest say how uv itself works.
_UV_NOT_CARRIED = re.compile(
    r"(override-dependencies|dependency-metadata|build-constraint-dependencies|extra-build-.*"
    r"|config-settings.*|exclude-newer.*|no-build.*|prerelease.*|resolution|index-strategy"
    r"|torch-backend|upgrade.*)"
)


class Keys(msgspec.Struct, rename="kebab"):
    """A table of which only some keys are read."""


class _Project(Keys):
    name: str = ""
    requires_python: str = ""
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class Place(Keys):
    """The keys by which both uv and pixi take a Python package from git, an address or a path."""

    git: str = ""
    rev: str = ""
    tag: str = ""
    branch: str = ""
    url: str = ""
    path: str = ""
    subdirectory: str = ""

    def applied_to(self, spec: PinSpec) -> PinSpec:
        return replace(
            spec,
            git=self.git.removeprefix("git+"),
            rev=self.rev or self.tag or self.branch,
            url=self.url,
            path=self.path,
            subdirectory=self.subdirectory,
        )


class _Source(Place):
    editable: bool | None = None
    package: bool | None = None
    workspace: bool = False
    index: str = ""
    marker: str = ""
    extra: str = ""
    group: str = ""


class _Index(Keys):
    url: str
    name: str = ""


class _Workspace(Keys):
    members: list[str] = []
    exclude: list[str] = []


class _Uv(Keys):
    package: bool | None = None
    dev_dependencies: list[str] = []
    default_groups: Literal["all"] | list[str] | None = None
    constraint_dependencies: list[str] = []
    exclude_dependencies: list[str | Table] = []
    no_binary: bool = False
    no_binary_package: list[str] = []
    no_sources: bool = False
    no_sources_package: list[str] = []
    sources: dict[str, _Source | list[_Source]] = {}
    index: list[_Index] = []
    workspace: _Workspace | None = None


class _Files(Keys):
    file: str | list[str] = []


class _Dynamic(Keys):
    dependencies: _Files = msgspec.field(default_factory=_Files)
    optional_dependencies: dict[str, _Files] = {}


class _Setuptools(Keys):
    dynamic: _Dynamic = msgspec.field(default_factory=_Dynamic)


class _Tools(Keys):
    uv: _Uv = msgspec.field(default_factory=_Uv)
    setuptools: _Setuptools = msgspec.field(default_factory=_Setuptools)
    poetry: Table = {}
    pdm: Table = {}


class _File(Keys):
    project: _Project = msgspec.field(default_factory=_Project)
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tools = msgspec.field(default_factory=_Tools)


class Pyproject:
    """The standard tables of one pyproject.toml. The constructor raises InputError."""

    def __init__(self, found: PackageList, path: str, table: Table | None = None) -> None:
        self._found, self.path = found, path
        self.directory = os.path.dirname(os.path.abspath(path))
        self.table = read_other_toml(path) if table is None else table
        self.file = convert(self.table, _File, [path])
        self.name = project_name(self.file.project.name)
        self._files = self.file.tool.setuptools.dynamic
        self.extras = [*self.file.project.optional_dependencies, *self._files.optional_dependencies]
        self.groups = list(self.file.dependency_groups)

    def bound_python(self) -> None:
        if text := self.file.project.requires_python:
            where = locate([self.path], "requires-python")
            try:
                self._found.bound_python(where, f"Python {text}", SpecifierSet(text).contains)
            except InvalidSpecifier:
                problem = f"{where}: requires-python is not valid"
                raise InputError("bad-value", problem, 'write bounds, such as ">=3.11"') from None

    def dependencies(self) -> Iterator[AskedPin]:
        texts = self.file.project.dependencies
        if self._files.dependencies.file:
            self._read_files(self._files.dependencies)
        elif "dependencies" in self.file.project.dynamic or "project" not in self.table:
            texts = list(
                map(str, read_python_project(self.directory, self._found.platform).requires)
            )
            if not texts and "build-system" in self.table:
                why = "only the build can tell them, so add them with `store install`"
                self._found.leave_out(self.path, "dependencies that are not under [project]", why)
        return self.pins(texts)

    def extra(self, name: str, above: Collection[str] = ()) -> Iterator[AskedPin]:
        """Yield the pins of an extra. `above` are the extras that have led to it."""
        key = next((k for k in self.extras if project_name(k) == project_name(name)), None)
        if key is None:
            self._found.leave_out(self.path, f"the extra {name}", "the file does not list it")
        elif key in self._files.optional_dependencies:
            self._read_files(self._files.optional_dependencies[key])
        elif key not in above:
            yield from self.pins(self.file.project.optional_dependencies[key], (*above, key))

    def group(self, name: str) -> Iterator[AskedPin]:
        try:
            texts = resolve_dependency_groups(self.file.dependency_groups, name)
        except ExceptionGroup as errors:
            cause = without_logins(str(errors.exceptions[0]).partition("\n")[0])
            problem = f"{locate([self.path], name)}: the group {name} is not valid: {cause}"
            raise InputError("bad-value", problem, "correct [dependency-groups]") from None
        return (pin._replace(group=project_name(name)) for pin in self.pins(texts))

    def pins(self, texts: Iterable[str], above: Collection[str] = ()) -> Iterator[AskedPin]:
        """Yield the pins for `texts`. One on the project itself stands for those of its extras."""
        for text in texts:
            where = locate([self.path], "", text) if text else self.path
            text = re.sub(r"\$\{PROJECT_ROOT\}", self.directory.lstrip("/"), text.strip())
            text = text.replace("{root:uri}", Path(self.directory).as_uri())
            pin = read_requirement(self._found, where, text, self.directory)
            if pin.name != self.name:
                yield pin
                continue
            for extra in pin.spec.extras:
                yield from (_only_if(own, pin.spec.marker) for own in self.extra(extra, above))

    def _read_files(self, files: _Files) -> None:
        for name in [files.file] if isinstance(files.file, str) else files.file:
            read_requirements(self._found, os.path.join(os.path.dirname(self.path), name))


def read_pyproject(found: PackageList, path: str, table: Table, chosen: Collection[str]) -> None:
    """Add what `uv sync` would install, and the extras and dependency groups in `chosen`."""
    own = Pyproject(found, path, table)
    chosen = set(map(project_name, chosen))
    sources = _Sources(found, own, chosen)
    uv = own.file.tool.uv
    own.bound_python()
    _read_python_version(found, os.path.join(os.path.dirname(path), ".python-version"))
    for project in dict.fromkeys([own, sources.root]):
        _read_options(found, project)
    groups = [*own.groups, *(["dev"] if uv.dev_dependencies and "dev" not in own.groups else [])]
    usual = groups if uv.default_groups == "all" else uv.default_groups
    usual = [g for g in groups if g in (["dev"] if usual is None else usual)]
    taken = choose_parts(found, path, [*own.extras, *groups], chosen, usual)
    pins = list(own.dependencies())
    for name in taken:
        pins += own.extra(name) if name in own.extras and project_name(name) in chosen else []
        pins += own.group(name) if name in own.groups else []
    if "dev" in taken:
        pins += (pin._replace(group="dev") for pin in own.pins(uv.dev_dependencies))
    sources.add(own, pins)
    if own.name and ("build-system" in own.table if uv.package is None else uv.package):
        found.add_pin(AskedPin(own.name, PinSpec(path=own.directory, editable=True), path))


def add_sources_of(found: PackageList, pin: AskedPin) -> None:
    """If `pin` is a directory, add what its `[tool.uv.sources]` take from special places."""
    if pin.spec.path and os.path.isfile(path := f"{pin.spec.path}/pyproject.toml"):
        _Sources(found, Pyproject(found, path), ()).follow(pin, is_package=True)


def choose_parts(
    found: PackageList,
    path: str,
    known: Collection[str],
    chosen: Collection[str],
    usual: Collection[str] = (),
) -> list[str]:
    """Return those optional parts of a file that are `chosen` or `usual`, and name the others."""
    for name in chosen:
        if project_name(name) not in map(project_name, known):
            hint = suggest(name, known, f"it has {', '.join(known) or 'none'}")
            raise InputError("unknown-name", f"{path} has no part {name} for --with", hint)
    wanted = set(map(project_name, (*chosen, *usual)))
    if others := [name for name in dict.fromkeys(known) if project_name(name) not in wanted]:
        found.leave_out(path, f"the optional {', '.join(others)}", "to take one, give --with NAME")
    return [name for name in dict.fromkeys(known) if name not in others]


def _read_python_version(found: PackageList, path: str) -> None:
    lines = read_text(path).splitlines() if os.path.isfile(path) else []
    if text := next((t.strip() for t in lines if t.strip() and not t.startswith("#")), ""):
        if version := re.fullmatch(r"(?:c?python[-@]?)?(3(\.[0-9]+){0,2})", text):
            found.bound_python(path, f"Python {text}", SpecifierSet(f"=={version[1]}.*").contains)
        else:
            found.leave_out(path, text, "only a version of CPython is understood")


def _read_options(found: PackageList, project: Pyproject) -> None:
    path, tools, uv = project.path, project.file.tool, project.file.tool.uv
    found.demands += indexes_of_tools(path, project.table)
    for pin in project.pins(uv.constraint_dependencies):
        add_constraint(found, pin)
    found.add_no_binary(uv.no_binary or uv.no_binary_package)
    for item in uv.exclude_dependencies:
        if isinstance(item, str):
            found.omit.append(item)
        else:
            why = "give the pin that asks for them the key omit"
            found.leave_out(path, "a table in tool.uv.exclude-dependencies", why)
    keys = project.table.get("tool", {}).get("uv", {})
    found.leave_out_keys(path, filter(_UV_NOT_CARRIED.fullmatch, keys), "tool.uv.")
    for tool, table in (("poetry", tools.poetry), ("pdm", tools.pdm)):
        for key in sorted(table.keys() & {"dependencies", "dev-dependencies", "group"}):
            why = f"export them with {tool}, and give that requirements file"
            found.leave_out(path, f"tool.{tool}.{key}", why)


class _Sources:
    """Adds pins as `[tool.uv.sources]` of their project, or of its workspace, places them."""

    def __init__(self, found: PackageList, own: Pyproject, chosen: Collection[str]) -> None:
        self._found, self._chosen = found, chosen
        self.root = own
        self._members: dict[str, str] = {}
        self._followed: set[object] = set()
        above = (f"{directory}/pyproject.toml" for directory in Path(own.directory).parents)
        for path in (own.path, *filter(os.path.isfile, above)):
            if path != own.path and "workspace" not in read_text(path):
                continue
            project = own if path == own.path else Pyproject(found, path)
            if own.directory in (members := _members(project)):
                self.root = project
                self._members = {_name_at(found, member): member for member in members}
                break

    def add(self, user: Pyproject, pins: Iterable[AskedPin], only_placed: bool = False) -> None:
        """Add the `pins` that `user` asks for, or only those that no usual index gives."""
        for asked in pins:
            for pin, is_package in self._placed(user, asked):
                if is_package and (not only_placed or pin.spec.own_source or pin.spec.index):
                    self._found.add_pin(pin)
                self.follow(pin, is_package)

    def follow(self, pin: AskedPin, is_package: bool) -> None:
        """Add what a directory needs from other sources, so that no index gives a namesake."""
        path, key = f"{pin.spec.path}/pyproject.toml", (pin.spec.path, pin.spec.extras)
        if pin.spec.path and os.path.isfile(path) and key not in self._followed:
            self._followed.add(key)
            other = Pyproject(self._found, path)
            needs = [*other.pins(other.file.project.dependencies)]
            needs += (own for extra in pin.spec.extras for own in other.extra(extra))
            needs = [_only_if(own, pin.spec.marker)._replace(group=pin.group) for own in needs]
            self.add(other, needs, only_placed=is_package)

    def _placed(self, user: Pyproject, pin: AskedPin) -> Iterator[tuple[AskedPin, bool]]:
        """Yield `pin` for each of its sources, and whether the package itself is installed."""
        markers = []
        for project, source in self._sources_of(user, pin):
            markers.append(source.marker)
            placed = pin._replace(spec=self._with_source(project, pin, source))
            yield _only_if(placed, source.marker), source.package is not False
        if not any(map(self._found.applies, markers)):
            yield pin, True

    def _sources_of(self, user: Pyproject, pin: AskedPin) -> list[tuple[Pyproject, _Source]]:
        uv = self.root.file.tool.uv
        if uv.no_sources or pin.name in map(project_name, uv.no_sources_package):
            return []
        active = {"", pin.group, *self._chosen}
        for project in (user, self.root):
            for name, given in project.file.tool.uv.sources.items():
                if project_name(name) == pin.name:
                    sources = given if isinstance(given, list) else [given]
                    return [
                        (project, s) for s in sources if project_name(s.extra or s.group) in active
                    ]
        return []

    def _with_source(self, project: Pyproject, pin: AskedPin, source: _Source) -> PinSpec:
        where = f"{project.path}: the source of {pin.name}"
        try:
            Marker(source.marker or "os_name == ''")
        except InvalidMarker:
            raise InputError("syntax", f"{where} has a bad marker", "correct it") from None
        if source.index:
            indexes = (*project.file.tool.uv.index, *self.root.file.tool.uv.index)
            address = next((index.url for index in indexes if index.name == source.index), "")
            return replace(pin.spec, index=self._found.name_of_index(where, address, source.index))
        path = self._members.get(pin.name, "") if source.workspace else source.path
        if not (path or source.git or source.url) or (source.git and path):
            hint = "give git, url, path or index; or workspace = true for a member of the workspace"
            raise InputError("bad-value", f"{where} is not one place that is known", hint)
        editable = source.workspace if source.editable is None else source.editable
        spec = PinSpec(extras=pin.spec.extras, marker=pin.spec.marker, editable=editable)
        spec = replace(source.applied_to(spec), path=path)
        return with_absolute_path(spec, project.directory)


def _members(project: Pyproject) -> list[str]:
    """Return the directories of the workspace that `project` is the root of, if it is one."""
    if not (workspace := project.file.tool.uv.workspace):
        return []

    def matches(patterns: list[str]) -> set[str]:
        found = (glob.glob(p, root_dir=project.directory, recursive=True) for p in patterns)
        return {os.path.abspath(os.path.join(project.directory, n)) for own in found for n in own}

    return [project.directory, *sorted(matches(workspace.members) - matches(workspace.exclude))]


def _name_at(found: PackageList, directory: str) -> str:
    return project_name(read_python_project(directory, found.platform).name)


def _only_if(pin: AskedPin, marker: str) -> AskedPin:
    if marker and pin.spec.marker:
        marker = f"({pin.spec.marker}) and ({marker})"
    return pin._replace(spec=replace(pin.spec, marker=marker or pin.spec.marker))
