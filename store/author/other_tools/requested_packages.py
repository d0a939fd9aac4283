"""Collect what another tool's file asks for, in the terms of a project."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement

from derivations.errors import InputError
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.project_pin_tables import PinOptions, PinSpec, check_pins
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.recipes.recipe import Environment
from derivations.recipes.value_checks import environment_problems
from derivations.url_parsing import Secret
from store.context import Context
from store.registries.requested_indexes import Demand, Kind, comparable, local_or_remote
from store.settings import settings_path

CONDA_PINS = "conda-pins"


class Carried(msgspec.Struct, frozen=True):
    """What a new project gets from a file: two keys, the pins' tables, and recipes by name.

    `locks` are lock files, by their paths in the project.
    """

    packages: list[str] = []
    python: str = ""
    tables: bytes = b""
    recipes: dict[str, bytes] = {}
    notes: list[str] = []
    locks: dict[str, bytes] = {}


class AskedPin(NamedTuple):
    """A requirement on a Python package. Its `group` is "" for `[pypi]`, and a path is absolute."""

    name: str
    spec: PinSpec
    where: str
    group: str = ""


class AskedConda(NamedTuple):
    name: str
    spec: str
    where: str


class PackageList:
    """The readers of files add to this. No message repeats an address, as it may hold a token."""

    def __init__(self, context: Context, platform: Platform, pythons: Sequence[str]) -> None:
        """`pythons` are those that the catalogue has for `platform`, the most wanted first."""
        self.context, self.settings = context, context.settings
        self.platform, self.pythons = platform, pythons
        self._plain_platform = platform
        self.has_python = False
        # Python's own conda packages, once they have been fitted to the file's.
        self.python_pins: Sequence[Pin] | None = None
        self.locks: dict[str, bytes] = {}
        # conda installs pip with each Python, and pixi does not.
        self.pip_with_python = False
        self.variables: Environment = {}
        self.notes: list[str] = []

        self.pins: list[AskedPin] = []
        self.constraints: list[str] = []
        self.omit: list[str] = []
        self.hashes: dict[str, list[str]] = {}
        self.no_binary: bool | list[str] = False
        self.demands: list[Demand] = []

        self.conda: list[AskedConda] = []
        self.conda_constraints: list[str] = []
        self.conda_omit: list[str] = []
        self.channels: list[str] = []
        self.virtual: dict[str, str] = {}

    def leave_out(self, where: str, what: str, why: str) -> None:
        self.notes.append(f"not carried over: {where}: {what}: {why}")

    def leave_out_keys(self, where: str, keys: Iterable[str], above: str = "") -> None:
        for key in keys:
            self.leave_out(where, above + key, "a project has no such key")

    def bound_python(self, where: str, text: str, allows: Callable[[str], bool]) -> None:
        """Keep to the Pythons of which `allows` takes a release, such as 3.11.4."""
        self.has_python = True
        fitting = [p for p in self.pythons if any(allows(f"{p}.{n}") for n in range(100))]
        if not fitting:
            known = ", ".join(self.pythons)
            return self.leave_out(where, text, f"the project can have only Python {known}")
        whole = [python for python in fitting if allows(f"{python}.99")]
        if not whole:
            why = f"a project names only the series, and gets a recent release of {fitting[0]}"
            self.leave_out(where, f"the exact release in {text}", why)
        self.pythons = whole or fitting
        self.platform = self._plain_platform.with_python(self.pythons[0])

    def add_pin(self, pin: AskedPin) -> None:
        """Raises InputError for a pin that a project cannot hold, as with a login."""
        if pin.spec.path and not os.path.exists(pin.spec.path):
            problem = f"{pin.where}: {pin.name} is to come from {pin.spec.path}, which is not there"
            raise InputError("unreadable", problem, "check the path")
        if pin.spec.editable and not os.path.isdir(pin.spec.path):
            self.leave_out(pin.where, f"editing {pin.name}", "only a directory can be editable")
            pin = pin._replace(spec=replace(pin.spec, editable=False))
        # With a line number it names no file, so errors start with it as it is.
        check_pins([{pin.name: pin.spec}], PinOptions(), pin.where)
        self.pins.append(pin)

    def applies(self, marker: str) -> bool:
        """Return whether an environment marker, which may be empty, holds for the project."""
        return not marker or applies(Requirement(f"any ; {marker}"), self.platform)

    def builds_from_source(self, name: str) -> bool:
        return self.no_binary is True or name in map(project_name, self.no_binary or ())

    def add_no_binary(self, names: bool | Sequence[str]) -> None:
        if names is True or self.no_binary is True:
            self.no_binary = True
        elif names:
            self.no_binary = [*(self.no_binary or []), *names]

    def add_variables(self, where: str, variables: Environment) -> None:
        for name, value in variables.items():
            if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name):
                self.leave_out(where, f"the variable {name!r}", "that is no variable's name")
            elif problem := next(environment_problems({name: value}), None):
                self.leave_out(where, f"the variable {name}", problem[1])
            else:
                self.variables[name] = value

    def name_of_index(self, where: str, address: str, name: str = "") -> str:
        """Return what the settings call a Python index, which the file may call `name`."""
        return self._named("indexes", self.settings.indexes, where, address, name)

    def name_of_channel(self, where: str, address: str = "", name: str = "") -> str:
        """Return what the settings call a conda channel, given by its address or its name."""
        return self._named("channels", self.settings.channels, where, address, name)

    def _named(
        self, table: str, known: Mapping[str, str], where: str, address: str, name: str
    ) -> str:
        kind = "index" if table == "indexes" else "channel"
        setting = f"under [{table}] in {settings_path()}"
        if address:
            wanted = comparable(local_or_remote(address, where))
            same = [n for n in known if comparable(local_or_remote(known[n], setting)) == wanted]
            if same:
                return name if name in same else same[0]
            if not name or name in known:
                problem = f"{where} gives an address that the settings lack"
                hint = f'a project holds no address, so add NAME = "THAT ADDRESS" {setting}'
                raise InputError("other-registry", problem, hint)
        if name not in known:
            self.notes.append(
                f'before you lock, add "{name}" = "ADDRESS OF THE {kind.upper()}" {setting}'
            )
        return name

    def demand(self, kind: Kind, said: str, place: str = "") -> None:
        """Record where all Python packages are to come from, which the settings must give."""
        self.demands.append(Demand(kind, said, Secret(place)))
