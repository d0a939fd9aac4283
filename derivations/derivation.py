"""Define a derivation, which is all that can change a build's result, and its digest, the id."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from derivations import canonical
from derivations.graph_walk import dependencies_first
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
from derivations.sources.hash_local_files import HostInput
from derivations.url_parsing import Address

# `original` is the same package as it is without the project's `[replace]`.
DependencyKind = Literal["run", "build", "base", "check", "original"]
# `run-only` is a recipe's `[run] requires`. Derivations store it as `run`, and in `run.requires`.
EdgeKind = DependencyKind | Literal["run-only"]


class Dependency(Section, frozen=True):
    name: Name
    kind: DependencyKind
    id: str


class Input(Section, frozen=True):
    """A build's source, patch or test file, by digest. `name` is set only if the build sees it."""

    kind: Literal["folder", "file", "archive", "git"]
    digest: str
    name: str = ""
    into: str = ""
    exclude: tuple[str, ...] = ()

    @property
    def kind_in_words(self) -> str:
        """What messages call its kind. The spelling of `kind` itself is part of ids."""
        return "directory" if self.kind == "folder" else self.kind


class Package(Section, frozen=True):
    registry: Registry
    name: str
    version: str
    sha256: str
    # The recipe did not name it: it came in as a dependency of another package.
    pulled_in: bool = False
    # As in its lock file.
    reaches_out: bool = False


class ReplacedPackage(Section, frozen=True):
    """A recipe or a pin of `registry` that runs as version `new`, where `old` was planned."""

    name: str
    old: str
    new: str
    registry: Registry | None = None

    @property
    def key(self) -> str:
        """Its key under a project's `[replace]`."""
        return f"{self.registry}:{self.name}" if self.registry else self.name

    def __str__(self) -> str:
        return f"{self.key} {self.old} by {self.new}"


class Checks(Section, frozen=True):
    script: str = ""
    files: tuple[Input, ...] = ()
    outputs: tuple[str, ...] = ()


class Derivation(Section, frozen=True):
    """All that can change a build's result. Its digest is the id of the store path.

    A new field needs a default that means "as before", or every id changes.
    """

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
    # The project's compiler flags by language, and its linker flags under `link`.
    flags: dict[str, tuple[str, ...]] = {}
    # Its main source is a development checkout, and it is built in a kept tree.
    develop: bool = False
    # The processor that `-march=native` means in its build. If empty, such flags are dropped.
    processor: str = ""
    # What the project's `[replace]` has changed in it, or below it.
    replaces: tuple[ReplacedPackage, ...] = ()
    # It is not built: it takes the files of its `original` dependency, and gets new links.
    relinked: bool = False
    # The values of `-march` for which its script runs again, for their shared libraries.
    cpu_targets: tuple[str, ...] = ()

    @property
    def staged_requires(self) -> list[Dependency]:
        """The direct run-time dependencies that other packages also see when built against this."""
        hidden = self.run.requires if self.run else ()
        return [d for d in self.dependencies if d.kind == "run" and d.name not in hidden]

    @property
    def run_environments(self) -> list[Environment]:
        """The variables to set, in this order, where the package is used outside a build."""
        tables = [self.environment, self.run.environment] if self.run else [self.environment]
        # Sorted as in a manifest, so that a recipe's key order changes no generated file.
        return [dict(sorted(table.items())) for table in tables]


class Origin(msgspec.Struct, frozen=True):
    """Where to get one input of a build: from files on this machine, or from its addresses.

    `source` is safe to print. `addresses` are complete, with their logins and the mirrors.
    """

    input: Input
    source: Source
    host: HostInput | None = None
    addresses: tuple[Address, ...] = ()


class Step(msgspec.Struct, frozen=True, eq=False):
    """One planned build: a derivation with its recipe, its inputs and its dependencies' builds."""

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
    # Whose code its build runs, or "" if unknown: see `derivations.plan.compile_cache_isolation`.
    owner: str = ""

    @property
    def name(self) -> str:
        return self.derivation.name

    @property
    def real_build(self) -> "Step":
        """The build that makes its files: itself or, if it is only relinked, its original."""
        return self.needs("original")[0] if self.derivation.relinked else self

    def needs(self, *kinds: DependencyKind) -> list["Step"]:
        """Return the direct dependencies of these kinds, or all of them if no kind is given."""
        return [step for kind, step in self.dependencies if kind in kinds or not kinds]

    def __repr__(self) -> str:
        return f"Step({self.path})"


def derivation_id(derivation: object) -> str:
    """Return the id of a `Derivation`, or of the plain data that a manifest stores for one."""
    fields = (
        canonical.given_fields(derivation) if isinstance(derivation, Derivation) else derivation
    )
    if isinstance(fields, dict) and "platform" in fields:
        fields = {**fields, "platform": canonical.shared(fields["platform"])}
    return canonical.digest("derivation", fields)


def relative_path(derivation: Derivation, id: str) -> str:
    """Return the derivation's store path below a root: `PLATFORM/GROUP/NAME/VERSION-ID`."""
    d = derivation
    return f"{d.platform.name}/{d.group}/{d.name}/{d.version}-{id}"


def closure(goals: Iterable[Step], *kinds: DependencyKind) -> list[Step]:
    """Return the builds `goals`, after all their dependencies of `kinds` (or of any kind)."""
    return dependencies_first(goals, lambda step: step.needs(*kinds))
