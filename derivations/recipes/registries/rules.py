"""The facts about a registry that need no network and no store. Planning reads only these."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from derivations.recipes.lockfile import Lock, Pin, Used
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Import, Recipe


class SourcePackage(NamedTuple):
    """What a registry built a package from, and in which `suite`. An unknown version is empty."""

    suite: str
    name: str
    version: str


class Rules:
    """How one package registry names and versions its packages. Subclasses override defaults."""

    # The keys of `[import]` that it takes, besides registry, packages, omit and prefer.
    import_keys: tuple[str, ...] = ()
    # Its packages put libraries and headers into the prefix's own directories. So a recipe that
    # provides one of them collides with it, and builds do not see those that nobody asked for.
    ships_libraries = True
    # Its packages are Python projects, under the names that Python's own metadata uses.
    names_python_projects = False
    # Its lock files may pin sources, which `recipe_for_pin` turns into recipes.
    pins_sources = False
    # Its files look for the files of their dependencies in their own prefix.
    links_closure_in = False

    def normal_name(self, name: str) -> str:
        """Return a package's name as lock files spell it."""
        return name.lower()

    def name_in(self, spec: str) -> str:
        """Return the name of the package that an item of `[import] packages` asks for."""
        return re.split(r"[^\w.+-]", spec.strip().lower())[0]

    def source_problem(self, text: str) -> tuple[str, str] | None:
        """Return a problem and a hint if `text` cannot name a source file in this registry."""
        return None

    def package_of_source(self, text: str) -> str:
        """Return the registry package that the source file `text` belongs to, or "" if unknown."""
        return ""

    def built_package(self, recipe: Recipe) -> str:
        """Return the registry package that `recipe` builds but omits from `provides`, or ""."""
        return ""

    def source_packages(
        self, request: Import, pins: Sequence[Pin], platform: Platform
    ) -> dict[str, SourcePackage]:
        """Return the source package of each of an import's `pins` that has one, by its name."""
        return {}

    def installed_packages(self, directory: str, platform: Platform) -> Iterator[str]:
        """Yield `NAME==VERSION` for each package that the files of a store path show it to hold."""
        return iter(())

    def depends_on_python(self, lock: Lock) -> bool:
        """Return whether solving for another Python could give other packages than `lock` has."""
        return self.names_python_projects

    def unmet_need(self, used: Used, version: str) -> str:
        """Say why a lock file cannot use `version` of a package that a dependency installs.

        `used` is that package as it was when the lock file was made. Returns "" if `version` fits.
        """
        return f"was solved over {used.name} {used.version}"

    def is_source(self, pin: Pin) -> bool:
        """Whether the locked package `pin` must be built."""
        return False

    def recipe_for_pin(self, pin: Pin, lock: Lock, importer: Recipe) -> Recipe | None:
        """Return a recipe that builds the locked package `pin`, or None if it is prebuilt."""
        return None
