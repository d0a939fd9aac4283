"""A build's output while it is made relocatable, and the packages that it may refer to."""

import functools
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from fnmatch import translate

from derivations.derivation import Derivation
from derivations.package_traits import traits_of
from store.base import disk
from store.errors import StoreError
from store.objects.dependency_seen_by_build import StagedPackage
from store.objects.embedded_prefixes import padded_prefix, sandbox_prefix
from store.objects.file_digest_cache import Scan, ScannedFiles
from store.seal.directory_listing_cache import DirectoryListings, Names

# The sandbox's links into the merged prefix, and Debian's /etc, which we keep beside lib.
_INTO_PREFIX = ("/bin/", "/sbin/", "/lib/", "/lib64/", "/etc/")
PackagePath = tuple[str, str]


class Output:
    """The directory that a build has filled, and the packages that it needs at run time.

    A `PackagePath` is a dependency's name, or '' for the output itself, and a path in that package.
    """

    def __init__(
        self,
        directory: str,
        derivation: Derivation,
        closure: Sequence[StagedPackage],
        warn: Callable[[str], None],
        scanned: ScannedFiles | None = None,
    ) -> None:
        self.directory = directory
        self.derivation = derivation
        self.platform = derivation.platform
        self.imported = traits_of(derivation).imported
        self.imported_as = derivation.name if self.imported else ""
        # Nearest first, so that a package can stand in front of one that it depends on.
        self.closure = {path.name: path for path in reversed(closure)}
        self._warn = warn
        self.scanned = scanned or ScannedFiles()
        self._listings = DirectoryListings(directory)

    def names(self) -> Names:
        return self._listings.names()

    def files(self) -> list[str]:
        return self.names().files

    @functools.cached_property
    def programs(self) -> list[str]:
        """The scripts and ELF files that the build has left, without those that sealing adds."""
        return [n for n in self.files() if self.scanned.is_program(f"{self.directory}/{n}")]

    def scan(self, name: str) -> Scan:
        return self.scanned.scan(f"{self.directory}/{name}")

    def editable(self, name: str) -> str:
        """Return the path at which to change the file `name` in place. Other paths may share it."""
        return disk.make_editable(f"{self.directory}/{name}")

    def links(self) -> dict[str, str]:
        return {name: os.readlink(f"{self.directory}/{name}") for name in self.names().links}

    def on_disk(self, target: PackagePath) -> str:
        package, path = target
        return f"{self.closure[package].location if package else self.directory}/{path}"

    def is_directory(self, target: PackagePath) -> bool:
        package, path = target
        is_there = not package or self.closure[package].files.has(path)
        return is_there and os.path.isdir(self.on_disk(target))

    def find(self, path: str) -> PackagePath | None:
        """Return the package that provides `path` in the merged prefix at run time, if any."""
        if os.path.lexists(f"{self.directory}/{path}"):
            return "", path
        holders = (name for name, package in self.closure.items() if package.files.has(path))
        return next(((name, path) for name in holders), None)

    def locate(self, absolute: str) -> PackagePath | None:
        """Return the package and file that a path of the sandbox refers to, or None."""
        absolute = posixpath.normpath(absolute)
        if name := self.package_named_by(absolute):
            path = absolute.removeprefix(sandbox_prefix(name)).lstrip("/") or "."
            if name == self.derivation.name:
                return "", path
            return (name, path) if name in self.closure else None
        merged = merged_path(absolute)
        return self.find(merged) if merged else None

    @staticmethod
    def package_named_by(absolute: str) -> str:
        parts = absolute.split("/")
        named = len(parts) > 4 and f"{absolute}/".startswith(f"{sandbox_prefix(parts[3])}/")
        return parts[3] if named else ""

    def rewrite(self, name: str, data: bytes) -> None:
        path = f"{self.directory}/{name}"
        disk.write_new(path, data, os.stat(path).st_mode)

    def warn(self, message: str) -> None:
        self._warn(f"{self.derivation.name}: {message}")

    def error(self, reason: str, message: str, hint: str) -> StoreError:
        return StoreError(reason, f"{self.derivation.name}: {message}", hint)


def merged_path(absolute: str) -> str:
    """Return a sandbox path relative to the merged prefix /usr, or '' if it lies elsewhere."""
    if absolute.startswith("/usr/"):
        return absolute.removeprefix("/usr/")
    return absolute[1:] if absolute.startswith(_INTO_PREFIX) else ""


def has_sandbox_prefix(text: bytes) -> bool:
    return b"/store/pkg/" in text or padded_prefix(40)[:-1] in text


def matches(name: str, patterns: Sequence[str]) -> bool:
    return bool(_any_of(*patterns).match(name))


@functools.cache
def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)")


def is_listed(name: str, patterns: Sequence[str]) -> bool:
    """Whether a recipe's pattern names the path `name` or a directory above it."""
    return bool(_any_below(*patterns).match(name))


@functools.cache
def _any_below(*patterns: str) -> re.Pattern[str]:
    return _any_of(*(posixpath.normpath(p) + end for p in patterns for end in ("", "/*")))
