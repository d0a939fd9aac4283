"""All that a build may know of one of its dependencies.

Staging and sealing get these values, and never a manifest. Each key is a digest of the values that
its user gets, so a field that is added here is hashed with no further change.
"""

import os
import posixpath
import re
from collections.abc import Callable
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

import msgspec

from derivations import canonical
from derivations.file_tree import Tree
from derivations.package_traits import Traits, traits_of
from derivations.recipes.recipe import Environment, Toolchain
from store.objects.hard_link_pool import Pool
from store.objects.store_path import StorePath

# The first versions that take a jobserver as a named pipe. An older make stops at the sight of one.
_JOBSERVER_SINCE = {"make": (4, 4), "ninja": (1, 13)}
_P = ParamSpec("_P")
_R = TypeVar("_R")
_Package = TypeVar("_Package")


class PackageFiles:
    """The files of a build's dependency. Their digest counts in cache keys, and their place not."""

    def __init__(self, path: StorePath, pool: Pool) -> None:
        self._path = path
        self._pool = pool
        self.root = path.root
        self.location = path.location
        self.digest = path.manifest.listing
        self.size = path.manifest.size
        self.count = path.manifest.files

    @property
    def tree(self) -> Tree:
        return self._path.tree

    def has(self, name: str) -> bool:
        """Whether the package has `name`. What was generated beside its files does not count."""
        known = name
        while known and known not in self.tree:
            known = posixpath.dirname(known)
        if known and known != name and self.tree[known].kind == "link":
            return os.path.lexists(f"{self.location}/{name}")
        return name in (known, ".")

    def original(self, name: str) -> str:
        """Return a file that holds `name` as a build sees it, with the sandbox's prefixes."""
        return self._pool.original(self._path, name)


class StagedPackage(msgspec.Struct, frozen=True, eq=False, dict=True):
    """A dependency of a build. It has no id and no version, so those cannot reach built bytes."""

    name: str
    files: PackageFiles
    # The names of the packages that are staged with it because it requires them.
    requires: tuple[str, ...]
    traits: Traits
    toolchain: Toolchain
    # The variables that it sets in a build: those of its imported packages, then its recipe's.
    imported_environment: Environment
    environment: Environment
    # The variables that it sets outside a build. Only an import is told, to check its own.
    run_environments: list[Environment]
    # For its make and its ninja, if it has them: whether each can share the jobserver.
    joins_jobserver: dict[str, bool]

    @cached_property
    def tree(self) -> Tree:
        return self.files.tree

    @property
    def location(self) -> str:
        return self.files.location

    @cached_property
    def key(self) -> str:
        """The digest of all its fields."""
        return key_of("package", msgspec.structs.asdict(self))

    @cached_property
    def files_only(self) -> "StagedPackage":
        """This package without what differs between its uses in builds, imports and checks."""
        return msgspec.structs.replace(self, requires=(), run_environments=[])


def once_for_each_package(
    function: Callable[Concatenate[_Package, _P], _R],
) -> Callable[Concatenate[_Package, _P], _R]:
    """Make `function` remember its last result for each package. Callers must not change a result.

    Without this, each build of a deep stack would read the listings of all its dependencies again.
    """
    name = f"{function.__module__}.{function.__name__}"

    @wraps(function)
    def remembering(package: _Package, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        last: tuple[object, object, _R] | None = package.__dict__.get(name)
        if last is None or last[0] != args or last[1] != kwargs:
            last = package.__dict__[name] = args, kwargs, function(package, *args, **kwargs)
        return last[2]

    return remembering


def staged_package(path: StorePath, pool: Pool, for_check: bool, for_import: bool) -> StagedPackage:
    """Reduce the dependency `path` to what a build may know of it, which has no id or version.

    With `for_check`, its requirements include those of `[run] requires`. `for_import` says that the
    build installs registry packages, which need more of its variables.
    """
    if (use := (pool, for_check, for_import)) not in path.staged:
        path.staged[use] = _reduced(path, *use)
    return cast(StagedPackage, path.staged[use])


def _reduced(path: StorePath, pool: Pool, for_check: bool, for_import: bool) -> StagedPackage:
    manifest, derivation = path.manifest, path.manifest.derivation
    needed = manifest.requires if for_check else derivation.staged_requires
    return StagedPackage(
        name=path.name,
        files=PackageFiles(path, pool),
        requires=tuple(dependency.name for dependency in needed),
        traits=traits_of(derivation),
        toolchain=derivation.toolchain,
        imported_environment=manifest.environment,
        environment=derivation.environment,
        run_environments=manifest.run_environments if for_import else [],
        joins_jobserver={
            tool: _tool_version(path, tool) >= first
            for tool, first in _JOBSERVER_SINCE.items()
            if os.path.lexists(f"{path.location}/bin/{tool}")
        },
    )


def key_of(purpose: str, value: object) -> str:
    """Return a digest of every field of `value`, which may hold staged packages and store paths."""
    return canonical.digest(purpose, _identity(value))


def _identity(value: object) -> object:
    if isinstance(value, str):
        return value
    if isinstance(value, StagedPackage):
        return value.key
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {name: _identity(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_identity(item) for item in value]
    if isinstance(value, StorePath):
        # Its location holds its id, which covers its whole derivation.
        return [value.location, value.manifest.listing]
    return value.digest if isinstance(value, PackageFiles) else value


def _tool_version(path: StorePath, tool: str) -> tuple[int, ...]:
    """Return the version of `tool` in `path`, or (), which sorts as old, if it is unknown."""
    derivation = path.manifest.derivation
    named = [*((p.name, p.version) for p in derivation.packages), (path.name, derivation.version)]
    for name, version in named:
        if name in (tool, f"{tool}-build") and (found := re.search(r"(\d+)\.(\d+)", version)):
            return int(found[1]), int(found[2])
    return ()
