"""Notice a file that was meant as a recipe, template or platform but is saved under another name.

Without this, the built-in file of that name would be used in its place.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator

from derivations.errors import InputError
from derivations.recipes.read_toml_files import read_toml

# Not .bak, .orig or .off: those switch a file off on purpose.
_ENDING = re.compile(r"\.(toml|tml|tmol)(\.toml|\.txt)?\s*$", re.IGNORECASE)


def _loose_name(name: str) -> str:
    """Normalise a file name's case, its `_` and `-`, and a mistyped `.toml` ending."""
    return _ENDING.sub(".toml", name).lower().replace("_", "-").strip()


class MisnamedFileFinder:
    """Finds files whose name is a misspelling of the wanted one. It lists each directory once."""

    def __init__(self) -> None:
        self._listings: dict[str, dict[str, list[str]]] = {}

    def check(self, directory: str, wanted: str) -> None:
        """Raise InputError if `directory` holds a file whose name is a misspelling of `wanted`."""
        for path in self._candidates(directory, wanted):
            if os.path.isfile(path):
                raise InputError(
                    "near-miss",
                    f"{path} would be ignored, as only {wanted} is looked for",
                    f"rename it to {directory}/{wanted}, or move it away",
                )

    def _candidates(self, directory: str, wanted: str) -> Iterator[str]:
        parent, _, file = wanted.rpartition("/")
        if not parent:
            yield from (
                p for p in self._like(directory, file) if not _is_another_recipe(p, file[:-5])
            )
        elif file == "recipe.toml":
            for subdirectory in self._like(directory, parent):
                for path in (
                    *self._like(subdirectory, file),
                    *self._like(subdirectory, f"{parent}.toml"),
                ):
                    if not _is_another_recipe(path, parent):
                        yield path
        else:
            for subdirectory in (
                *self._like(directory, parent),
                *self._like(directory, parent[:-1]),
            ):
                yield from self._like(subdirectory, file)

    def _like(self, directory: str, name: str) -> list[str]:
        if directory not in self._listings:
            listing = self._listings[directory] = defaultdict(list)
            with contextlib.suppress(OSError):
                for entry in sorted(os.listdir(directory)):
                    listing[_loose_name(entry)].append(f"{directory}/{entry}")
        return self._listings[directory].get(_loose_name(name), [])


def _is_another_recipe(path: str, name: str) -> bool:
    """Return whether `path` is another recipe with a similar name, or a TOML file that is none."""
    try:
        own = read_toml(path).get("name")
    except InputError:
        return False
    if own is None:
        return path.endswith(f"/{name}/{name}.toml")
    return own != name and path.endswith((f"/{own}.toml", f"/{own}/recipe.toml"))
