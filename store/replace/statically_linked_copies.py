"""Find the code of a replaced library in files that were linked with its static library."""

import re
from collections.abc import Iterator
from functools import lru_cache

from derivations.derivation import Derivation, ReplacedPackage
from store.base.disk import mapped
from store.base.elf_sections import sections
from store.objects.manifest import OldCopy
from store.objects.store_path import StorePath
from store.replace.compare_old_and_new_files import File, Packages, code_files, only_in
from store.replace.elf_symbols import defined_functions

# The linker fills in bytes that are zero in an object file, and may change the three before them.
_FIXED_CODE = re.compile(rb"([^\0]{40,})[^\0]{3}")


def static_copies(name: str, before: Packages, now: Packages) -> Iterator[OldCopy]:
    """Yield each file of the package `name` that has code of a static library which has changed."""
    derivation = now[name].manifest.derivation
    # An imported package was linked by its registry, against libraries that we have never seen.
    if derivation.packages:
        return
    archives = [file for file in only_in(before, now) if file.name.endswith(".a")]
    if not archives:
        return
    for user in code_files(now[name]):
        functions = defined_functions(user.location, only_global=False)
        for package in dict.fromkeys(a.package for a in archives if _holds(user, functions, a)):
            yield from (OldCopy(user.name, one) for one in _causes(derivation, before[package]))


def remedy(name: str, copy: OldCopy) -> str:
    """Say how to rid the package `name` of the old code `copy`."""
    library = copy.replacement
    if library.registry:
        return (
            f"let your bounds on {library.name} allow {library.new}, "
            f"run `store lock --update {library.name}`, and remove it from [replace]"
        )
    return f"add {library.name} to the build-requires of {name}, which is then built again"


def _holds(user: File, functions: set[tuple[bytes, int]] | None, archive: File) -> bool:
    if functions is not None:
        return not functions.isdisjoint(_functions(archive))
    with mapped(user.location) as data:
        code = [part for part in sections(data) if part.name == b".text"]
        return any(data.find(text, p.start, p.end) >= 0 for p in code for text in _samples(archive))


@lru_cache(maxsize=16)
def _functions(archive: File) -> set[tuple[bytes, int]]:
    found = defined_functions(archive.location, only_global=True) or ()
    return {(name, size) for name, size in found if name != b"main"}


@lru_cache(maxsize=16)
def _samples(archive: File) -> list[bytes]:
    """Return a run of bytes from each section of code, by which a stripped file can be told."""
    with mapped(archive.location) as data:
        # C++ puts each inline function, which any file may have, into a section named for it.
        parts = (p for p in sections(data) if p.name.startswith(b".text") and b"._Z" not in p.name)
        runs = [_FIXED_CODE.findall(data[part.start : part.end]) for part in parts]
    return [max(found, key=len) for found in runs if found]


def _causes(derivation: Derivation, holder: StorePath) -> tuple[ReplacedPackage, ...]:
    """Return the replacements for whose sake a static library of `holder` has changed."""
    names = {holder.name, *(package.name for package in holder.manifest.derivation.packages)}
    return tuple(one for one in derivation.replaces if one.name in names) or derivation.replaces
