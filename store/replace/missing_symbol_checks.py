"""Check that each program and library of a package finds what it found before a replacement."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from derivations.graph_walk import nearest_first
from store.base.elf import read_elf
from store.errors import StoreError
from store.objects.store_path import StorePath
from store.replace.compare_old_and_new_files import (
    File,
    Packages,
    code_files,
    file_at,
    only_in,
    refusal,
)
from store.replace.elf_symbols import Definition, Symbols, Use, dynamic_symbols
from store.views.merge_and_collision_rules import leads_to_dependency


def require_symbols(name: str, before: Packages, now: Packages) -> None:
    """Raise StoreError if a file of the package `name` that worked with `before` fails with `now`.

    Both have that package too. Its new files are not checked, as they were built for what they get.
    """
    kept = {file.digest for file in code_files(before[name])}
    comparison = _Comparison(_Libraries(now[name], before), _Libraries(now[name], now))
    users = (file for file in code_files(now[name]) if file.digest in kept)
    if problems := [f"{user.name} {text}" for user in users for text in comparison.problems(user)]:
        raise refusal(now[name].manifest.derivation, problems)


class _Libraries:
    """Finds the shared libraries among `packages` as a file of the package `user` would."""

    def __init__(self, user: StorePath, packages: Packages) -> None:
        self.packages = packages
        self._user, self._platform = user.name, user.platform
        self._loaded: dict[str, tuple[File | None, tuple[str, ...]]] = {}

    @cached_property
    def _places(self) -> dict[str, list[tuple[str, str]]]:
        places = defaultdict(list)
        for package, path in self.packages.items():
            for name, entry in path.tree.items():
                if ".so" in name and entry.kind != "dir" and not leads_to_dependency(entry):
                    places[posixpath.basename(name)].append((package, name))
        return places

    def place_of(self, soname: str) -> tuple[str, str]:
        """Return the package that has the library `soname` and its name there, or empty texts."""

        def rank(place: tuple[str, str]) -> tuple[bool, bool]:
            is_usual = posixpath.dirname(place[1]) in self._platform.library_dirs
            return not is_usual, place[0] != self._user

        return min(self._places.get(soname, ()), key=rank, default=("", ""))

    def file(self, package: str, name: str) -> File | None:
        return file_at(self.packages.get(package), name)

    def needed_by(self, file: File) -> tuple[str, ...] | None:
        """Return the libraries that `file` names, or None if the loader would not read it."""
        elf = read_elf(file.location, self._platform.cpu.elf_machine)
        return elf.needed if elf else None

    def loaded_with(self, sonames: Iterable[str]) -> dict[str, File]:
        """Return the libraries `sonames` and all that they need, in the loader's order."""

        def needs(soname: str) -> tuple[str, ...]:
            if soname not in self._loaded:
                file = self.file(*self.place_of(soname))
                needed = self.needed_by(file) if file else None
                self._loaded[soname] = (None, ()) if needed is None else (file, needed)
            return self._loaded[soname][1]

        return {n: file for n in nearest_first(sonames, needs) if (file := self._loaded[n][0])}


class _Comparison:
    def __init__(self, old: _Libraries, new: _Libraries) -> None:
        self._old, self._new = old, new

    @cached_property
    def _lost(self) -> dict[str, File]:
        """The symbols that changed files lose or resize, each with the old file that has it.

        A plugin takes symbols from whatever has loaded it, and names no library for them.
        """

        def offered(one: _Libraries, other: _Libraries) -> dict[tuple[str, int | None], File]:
            files = filter(_readable_symbols, only_in(one.packages, other.packages))
            return {
                (name, definition.size): file
                for file in files
                for name, definitions in _symbols(file).definitions.items()
                for definition in definitions
            }

        kept = offered(self._new, self._old)
        return {k[0]: file for k, file in offered(self._old, self._new).items() if k not in kept}

    def problems(self, user: File) -> Iterator[str]:
        """Yield the end of a sentence for each thing that the file `user` would lack."""
        if (needed := self._old.needed_by(user)) is None:
            return
        # A search path leads to one package's directory, so a library must stay where it was.
        places = [place for place in map(self._old.place_of, needed) if self._old.file(*place)]
        if missing := [place for place in places if not self._new.file(*place)]:
            yield from (
                f"needs {name} of {package}, which would be gone" for package, name in missing
            )
            return
        old, new = self._old.loaded_with(needed), self._new.loaded_with(needed)
        gone = {n: file for n, file in old.items() if n not in new or new[n].digest != file.digest}
        if not (gone or (self._lost and _readable_symbols(user))):
            return
        symbols = _symbols(user)
        for soname, version in symbols.needed_versions:
            if soname in gone and soname in new and version not in _symbols(new[soname]).versions:
                yield f"needs the version {version} of {soname}, which the new one lacks"
        # The changed files come first, as most often no other needs to be read.
        offering = [*(new[n] for n in gone if n in new), *new.values()]
        for use in symbols.uses:
            if was := _first(use, gone.values()):
                yield from _change(use, *was, _first(use, offering))
            elif not use.version and use.name in self._lost and not _first(use, offering):
                yield f"uses {use} of {self._lost[use.name].name}, which would be gone or resized"


def _change(
    use: Use, file: File, was: Definition, found: tuple[File, Definition] | None
) -> Iterator[str]:
    if not found:
        if not use.is_weak:
            yield f"uses {use} of {file.name}, which the new one lacks"
    elif (size := found[1].size) != was.size:
        sizes = ["code" if n is None else f"{n} bytes" for n in (was.size, size)]
        yield f"uses {use} of {file.name}, which changes from {sizes[0]} to {sizes[1]}"


def _first(use: Use, files: Iterable[File]) -> tuple[File, Definition] | None:
    return next(((file, found) for file in files if (found := _symbols(file).find(use))), None)


@lru_cache(maxsize=64)
def _readable_symbols(file: File) -> Symbols | None:
    return dynamic_symbols(file.location)


def _symbols(file: File) -> Symbols:
    if symbols := _readable_symbols(file):
        return symbols
    raise StoreError(
        "incompatible",
        f"[replace] cannot be checked, as {file.name} of {file.package} has no section .dynsym",
        "remove the line from [replace], and change the recipe or the pin itself",
    )
