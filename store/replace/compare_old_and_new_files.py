"""Compare the files that a package was built against with those that it is to run with."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from derivations.derivation import Derivation
from store.errors import StoreError
from store.objects.store_path import StorePath

# A package and its run-time closure, by name.
Packages = Mapping[str, StorePath]
_MOST_LINES = 20


class File(NamedTuple):
    """The file `name` of a package. It lies at `location`, and is no link."""

    package: str
    name: str
    digest: str
    location: str


def code_files(path: StorePath) -> Iterator[File]:
    """Yield the files of `path` that may hold machine code."""
    for name, entry in path.tree.items():
        is_likely = entry.kind == "exec" or ".so" in name or name.endswith((".a", ".o"))
        if is_likely and entry.is_file and entry.size:
            yield File(path.name, name, entry.value, f"{path.location}/{name}")


def file_at(path: StorePath | None, name: str) -> File | None:
    """Return the file of `path` that `name` is or leads to, or None."""
    if path is None:
        return None
    location = os.path.realpath(f"{path.location}/{name}")
    name = location.removeprefix(f"{os.path.realpath(path.location)}/")
    entry = path.tree.get(name)
    return File(path.name, name, entry.value, location) if entry and entry.is_file else None


def is_same(path: StorePath, others: Packages) -> bool:
    """Whether `others` have a package with the name and the files of `path`."""
    return path.name in others and others[path.name].manifest.listing == path.manifest.listing


def only_in(packages: Packages, others: Packages) -> list[File]:
    """Return the files with code that `packages` have, and `others` lack or have changed."""
    found = []
    for name, path in packages.items():
        if not is_same(path, others):
            kept = {file.digest for file in code_files(others[name])} if name in others else set()
            found += [file for file in code_files(path) if file.digest not in kept]
    return found


def refusal(derivation: Derivation, problems: list[str]) -> StoreError:
    """Return the error that a package cannot run with its replacements, with a line a problem."""
    lines = problems[:_MOST_LINES]
    if more := len(problems) - len(lines):
        lines.append(f"and {more} more")
    replaces = ", ".join(map(str, derivation.replaces))
    return StoreError(
        "incompatible",
        "\n  ".join([f"{derivation.name} would break if [replace] replaced {replaces}:", *lines]),
        "take a release that keeps these; or remove the line from [replace] and change the "
        "recipe or the pin itself, which builds all above it again",
    )
