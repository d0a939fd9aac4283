"""All that a build may know of one of its dependencies.

Staging and sealing get these values, and never a manifest. Each key is a digest of the values that
its user gets, so a field that is added here is hashed with no further change.
"""

import os
import posixpath
import re

import msgspec

from derivations import canonical
from derivations.recipes.recipe import Environment, Toolchain
from derivations.traits import Traits, traits_of
from derivations.tree import Tree
from store.objects.hard_link_pool import Pool
from store.objects.path import StorePath

# The first versions that take a jobserver as a named pipe. An older make stops at the sight of one.
_JOBSERVER_SINCE = {"make": (4, 4), "ninja": (1, 13)}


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


class StagedPackage(msgspec.Struct, frozen=True, eq=False):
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

    @property
    def tree(self) -> Tree:
        return self.files.tree

    @property
    def location(self) -> str:
        return self.files.location


def staged_package(
    path: StorePath, pool: Pool, requires: tuple[str, ...], for_import: bool = False
) -> StagedPackage:
    """Reduce the dependency `path` to what a build may know of it, which has no id or version.

    `for_import` says that the build installs registry packages, which need more of its variables.
    """
    manifest, derivation = path.manifest, path.manifest.derivation
    return StagedPackage(
        name=path.name,
        files=PackageFiles(path, pool),
        requires=requires,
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
    return canonical.digest(purpose, msgspec.to_builtins(value, enc_hook=_identity))


def _identity(files: PackageFiles | StorePath) -> object:
    # A store path's location holds its id, which covers its whole derivation.
    return (
        [files.location, files.manifest.listing] if isinstance(files, StorePath) else files.digest
    )


def _tool_version(path: StorePath, tool: str) -> tuple[int, ...]:
    """Return the version of `tool` in `path`, or (), which sorts as old, if it is unknown."""
    derivation = path.manifest.derivation
    named = [*((p.name, p.version) for p in derivation.packages), (path.name, derivation.version)]
    for name, version in named:
        if name in (tool, f"{tool}-build") and (found := re.search(r"(\d+)\.(\d+)", version)):
            return int(found[1]), int(found[2])
    return ()
