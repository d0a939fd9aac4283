"""A derivation is all that can change a result; its id is the digest of that."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from derivations import canonical
from derivations.addresses import Address
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import (
    Backend,
    Environment,
    Name,
    Recipe,
    Registry,
    Run,
    Seal,
    Section,
    Source,
    Toolchain,
    Version,
)
from derivations.sources.host_files import HostInput
from derivations.walk import dependencies_first

DependencyKind = Literal["run", "build", "base", "check"]
# `run-only` is `[run] requires`. A derivation has it as `run`, with its name in `run.requires`.
EdgeKind = DependencyKind | Literal["run-only"]


class Dependency(Section, frozen=True):
    name: Name
    kind: DependencyKind
    id: str


class Input(Section, frozen=True):
    """A source, patch or check file. `name` counts only where the build can see it."""

    kind: Literal["folder", "file", "archive", "git"]
    digest: str
    name: str = ""
    into: str = ""
    exclude: tuple[str, ...] = ()


class Package(Section, frozen=True):
    registry: Registry
    name: str
    version: str
    sha256: str
    # Only another package asked for it.
    pulled_in: bool = False


class Checks(Section, frozen=True):
    script: str = ""
    files: tuple[Input, ...] = ()
    outputs: tuple[str, ...] = ()


class Derivation(Section, frozen=True):
    """A new field needs a default that means "as before", or every id moves."""

    name: Name
    version: Version
    group: Name
    platform: Platform
    dependencies: tuple[Dependency, ...] = ()
    sources: tuple[Input, ...] = ()
    patches: tuple[Input, ...] = ()
    packages: tuple[Package, ...] = ()
    script: str = ""
    build_environment: dict[str, str] = {}
    options: dict[str, str] = {}
    links: dict[str, tuple[str, ...]] = {}
    seal: Seal = Seal()
    check: Checks = Checks()
    environment: Environment = {}
    toolchain: Toolchain = Toolchain()
    # The content digest of a tree that `store add` took as it was.
    added: str = ""
    backend: Backend | None = None
    run: Run | None = None
    # The project's words for each language's compilers, and under `link` for linking.
    flags: dict[str, tuple[str, ...]] = {}
    # Its main source is a development checkout, and it is built in a kept tree.
    develop: bool = False

    @property
    def staged_requires(self) -> list[Dependency]:
        """The direct run-time dependencies that builds see too."""
        hidden = self.run.requires if self.run else ()
        return [d for d in self.dependencies if d.kind == "run" and d.name not in hidden]

    @property
    def run_environments(self) -> list[Environment]:
        """The variables to set, in this order, where the package is used outside a build."""
        tables = [self.environment, self.run.environment] if self.run else [self.environment]
        # As in a manifest, so that a recipe's key order changes no generated file.
        return [dict(sorted(table.items())) for table in tables]


class Origin(msgspec.Struct, frozen=True):
    """Where an input is to be had: on the host, or as its `source` says.

    The addresses in `source` hold no secret. `addresses` has them whole, with the mirrors.
    """

    input: Input
    source: Source
    host: HostInput | None = None
    addresses: tuple[Address, ...] = ()


class Step(msgspec.Struct, frozen=True, eq=False):
    """A derivation, with its dependencies' steps and all else that is needed to realise it."""

    id: str
    path: str
    derivation: Derivation
    dependencies: tuple[tuple[DependencyKind, "Step"], ...]
    recipe: Recipe
    recipe_path: str
    sources: tuple[Origin, ...] = ()
    patches: tuple[Origin, ...] = ()
    check_files: tuple[Origin, ...] = ()
    pins: tuple[Pin, ...] = ()
    # It stands for a store path that has no recipe here, and cannot be built.
    is_stored: bool = False
    # The newest NVIDIA driver that it or its run-time closure asks for.
    driver: int = 0

    @property
    def name(self) -> str:
        return self.derivation.name

    def needs(self, *kinds: DependencyKind) -> list["Step"]:
        """The direct dependencies of these kinds, or of any kind."""
        return [step for kind, step in self.dependencies if kind in kinds or not kinds]

    def __repr__(self) -> str:
        return f"Step({self.path})"


def derivation_id(derivation: object) -> str:
    """The id of a `Derivation`, or of a stored one as plain data."""
    return canonical.digest("derivation", derivation)


def relative_path(derivation: Derivation, id: str) -> str:
    """Where a derivation lies below the root of a store, an export or a published tree."""
    d = derivation
    return f"{d.platform.name}/{d.group}/{d.name}/{d.version}-{id}"


def closure(goals: Iterable[Step], *kinds: DependencyKind) -> list[Step]:
    """`goals` and all they reach through dependencies of `kinds` (or any), dependencies first."""
    return dependencies_first(goals, lambda step: step.needs(*kinds))
