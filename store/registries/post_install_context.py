"""Describe freshly unpacked conda, Debian or PyPI packages, for their post-install steps."""

import filecmp
import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import msgspec

from derivations.derivation import Step
from derivations.recipes.platforms import ImportFacts
from derivations.recipes.recipe import Environment
from store.base.untrusted_directories import make_directories
from store.errors import StoreError
from store.objects.dependency_seen_by_build import StagedPackage
from store.progress import Reporter

# Where a `Sandbox` has the merged prefix of the import's dependencies, read-only.
BELOW = "/store/below"
_IN_PREFIX = re.compile(r"\$prefix/(?:etc/store/\w+/)?(.*)")
_VERSION = re.compile(r"[\d.]+")


class Unpacked(msgspec.Struct, frozen=True):
    """The metadata of one unpacked registry package, such as its install scripts."""

    name: str
    version: str = ""
    build_number: int = 0
    # The names of the packages whose install scripts must run before its own.
    depends: tuple[str, ...] = ()
    # The install scripts that are not among its files, by name.
    scripts: dict[str, str] = {}
    # The paths of its programs in the prefix.
    programs: tuple[str, ...] = ()
    # The files that only a running system uses, and that were left out.
    dropped: tuple[str, ...] = ()


class Sandbox(Protocol):
    """Runs packages' install scripts. Its /usr holds the packages and all their dependencies."""

    # On the host, `directory/job` is the sandbox's /store/job, and `build` is its /build.
    directory: str
    build: str
    variables: dict[str, str]

    def run(
        self, what: str, command: Sequence[str], directory: str, variables: Mapping[str, str] = {}
    ) -> object: ...


class Installation(msgspec.Struct, frozen=True):
    step: Step
    packages: Sequence[Unpacked]
    # The directory that holds the import: on the host, and in a sandbox.
    out: str
    prefix: str
    # The import's run-time closure, dependencies first.
    below: Sequence[StagedPackage]
    facts: ImportFacts
    reporter: Reporter
    # Opens a sandbox of the given name, which may write to the import if the flag is set. It is
    # None if there is no shell, as for a bare recipe.
    sandbox: Callable[[str, bool], AbstractContextManager[Sandbox]] | None

    def holder_below(self, path: str) -> str | None:
        """Return the name of a dependency that has the relative `path` in its prefix, or None."""
        return next((package.name for package in self.below if path in package.tree), None)

    def directory_variables(self, is_wanted: Callable[[str], bool] = bool) -> Environment:
        """Return environment variables that point at well-known directories of these packages.

        The platform lists the variables and their paths. Only paths that `is_wanted` accepts count.
        """
        variables: Environment = {}
        for name, patterns in self.facts.variables.items():
            found = [
                f"$prefix/{self._for_one_version(name, path)}"
                for pattern in ([patterns] if isinstance(patterns, str) else patterns)
                for path in sorted(glob.glob(pattern, root_dir=self.out))
                if is_wanted(path)
            ]
            if found:
                variables[name] = found[-1] if isinstance(patterns, str) else tuple(found)
        return variables

    def _for_one_version(self, variable: str, path: str) -> str:
        """Return a directory in which only the closure's reader of `variable` finds `path`.

        It holds a link that is named for the reader's version. If there is none, return `path`.
        """
        if not (start := self.facts.versioned.get(variable)):
            return path
        tops = [self.out, *(package.location for package in self.below)]
        names = (name for top in tops for name in sorted(glob.glob(f"{start}*", root_dir=top)))
        ends = (name.removeprefix(start) for name in names)
        if not (version := next(filter(_VERSION.fullmatch, ends), "")):
            return path
        directory = f"etc/store/{variable}/{path}"
        link = f"{make_directories(self.out, directory)}/{version}"
        os.symlink(os.path.relpath(path, directory), link)
        return directory

    def paths_in_variables(self, own: Environment) -> list[str]:
        """Return the paths below `$prefix` that the package's environment variables name.

        The variables are `own`, the recipe's, and those of its run-time dependencies.
        """
        tables = [own, *self.step.derivation.run_environments]
        tables += [table for package in self.below for table in package.run_environments]
        values = (value for table in tables for value in table.values())
        items = (
            item for value in values for item in ([value] if isinstance(value, str) else value)
        )
        return [found[1] for found in map(_IN_PREFIX.fullmatch, items) if found]

    def require_one_runtime(self) -> None:
        """Raise StoreError if these packages and their dependencies mix runtimes, as of OpenMP."""
        tops = [self.out, *(package.location for package in self.below)]
        for rule in self.facts.one_runtime:
            files = list(filter(os.path.isfile, (f"{top}/{n}" for top in tops for n in rule.files)))
            if not all(filecmp.cmp(files[0], file, shallow=False) for file in files[1:]):
                problem = f"{self.step.recipe_path}: its closure would hold {rule.problem}"
                raise StoreError("two-runtimes", problem, rule.hint)
