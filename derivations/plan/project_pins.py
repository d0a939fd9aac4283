"""Generate the recipes of a project's PyPI pins from their lock file.

A pin's own recipe requires only its Python and what its machine code loads, so few ids move when
another pin changes. The lock file's edges, which may form cycles, are followed by recipes that
have no files: `pins+NAME` requires all that NAME needs, and `pins` requires every pin.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import msgspec

from derivations.catalogue import Catalogue, RecipeFile
from derivations.errors import InputError, suggest
from derivations.plan.packages_in_dependencies import (
    Holdings,
    own_pins,
)
from derivations.recipes.build_systems import with_requirements
from derivations.recipes.lockfile import FORMAT, Lock, Pin, relock_hint
from derivations.recipes.pin_tables import (
    ALL_PINS,
    GROUP,
    ONE_PIN,
    PYTHON,
    WITH_NEEDS,
    specs_of,
)
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name
from derivations.recipes.recipe import Import, Recipe, Registry, Seal
from derivations.recipes.registries import rules_of
from derivations.walk import nearest_first


class ProjectPins:
    """The generated recipes of a project's pins on one platform.

    `held` are the packages that the project's recipes install. Raises InputError if `lock` does not
    fit them. A package that was pulled may hold pins of another project: `pulled` maps the name of
    each of those to that package, through which it must be required.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        platform: Platform,
        lock: Lock,
        held: Holdings,
        pulled: Mapping[str, Recipe],
    ) -> None:
        self._file = catalogue.recipe(ALL_PINS)
        self._whole = self._file.versions[self._file.default]
        self._options = catalogue.project.pypi_options
        self._specs = {project_name(name): spec for name, spec in specs_of(catalogue.project.pypi)}
        self._catalogue, self._lock, self._pulled = catalogue, lock, pulled
        self._of_host = platform.host_libraries
        path = self._file.lock_to_read(self._whole, platform)
        own = own_pins(lock, held, path, relock_hint(self._whole, platform.name))
        self._pins = {pin.name: pin for pin in own}
        keys: dict[str, tuple[Registry, str]] = {p.name: ("pypi", p.name) for p in lock.packages}
        keys |= {u.name: ("pypi", u.name) for u in lock.held}
        keys |= {u.name: u.through for u in lock.held if u.through and keys[u.name] not in held}
        # For each package that the lock file names and a recipe installs: that recipe.
        self._holders = {
            name: _required_as(held[key].recipe, pulled)
            for name, key in keys.items()
            if key in held
        }
        self._offering: dict[str, list[str]] = defaultdict(list)
        for pin in own:
            for library in pin.offers:
                self._offering[library].append(pin.name)
        self._files: dict[str, RecipeFile] = {}

    def file(self, name: str, user: RecipeFile | None) -> RecipeFile:
        """Return the generated recipe called `name`. `user` asks for it, and is named in errors."""
        if name not in self._files:
            package = name.partition("+")[2]
            known = self._pins if name.startswith(ONE_PIN) else self._pins | self._holders
            if name != ALL_PINS and package not in known:
                raise self._unknown(package, user)
            lock = None
            if name.startswith(ONE_PIN):
                recipe = self._one_pin(self._pins[package])
                lock = recipe.imports and Lock(FORMAT, recipe.imports, (self._pins[package],))
            else:
                recipe = self._all_pins() if name == ALL_PINS else self._with_needs(package)
            self._files[name] = msgspec.structs.replace(
                self._file, versions={recipe.version: recipe}, default=recipe.version, lock=lock
            )
        return self._files[name]

    def _all_pins(self) -> Recipe:
        return msgspec.structs.replace(
            self._whole,
            name=self._free(ALL_PINS),
            # A graph tells it by this from the recipe that is locked.
            version="1",
            requires=(*self._whole.requires, *self._recipes_of([*self._pins, *self._holders])),
            build_requires=(),
            imports=None,
            environment=self._options.environment,
        )

    def _with_needs(self, package: str) -> Recipe:
        pin = self._pins.get(package)
        return Recipe(
            self._free(WITH_NEEDS + package),
            _version(pin) if pin else self._holders[package].partition("@")[2],
            description=f"The pin {package}, with all that it needs",
            group=GROUP,
            requires=self._recipes_of(self._needed(package)),
        )

    def _one_pin(self, pin: Pin) -> Recipe:
        spec = self._specs.get(pin.name)
        host_libraries = (*self._options.host_libraries, *(spec.host_libraries if spec else ()))
        seal = Seal(remove=spec.remove if spec else (), host_libraries=host_libraries)
        holders = self._recipes_of(n for n in self._needed(pin.name) if n in self._holders)
        recipes = (*self._whole.requires, *holders)
        importer = msgspec.structs.replace(self._whole, requires=recipes)
        if built := rules_of("pypi").recipe_for_pin(pin, self._lock, importer):
            built = with_programs(self._catalogue, built, pin)
            return msgspec.structs.replace(built, name=ONE_PIN + pin.name, seal=seal)
        requires = [PYTHON]
        for library in pin.loads:
            if not any(fnmatchcase(library, p) for p in (*self._of_host, *host_libraries)):
                requires += self._givers(library, pin) or recipes
        return Recipe(
            ONE_PIN + pin.name,
            _version(pin),
            license=pin.license,
            group=GROUP,
            requires=tuple(dict.fromkeys(requires)),
            imports=Import("pypi", (pin.name,)),
            seal=seal,
        )

    def _givers(self, library: str, user: Pin) -> tuple[str, ...]:
        """Return the recipe of a pin that has `library`, if any. One that `user` needs is best."""
        needed = self._needed(user.name)
        return self._recipes_of(sorted(self._offering[library], key=lambda n: n not in needed)[:1])

    def _needed(self, package: str) -> list[str]:
        """Return `package` and all that it needs by the lock file's edges."""
        return nearest_first([package], lambda n: self._pins[n].needs if n in self._pins else ())

    def _recipes_of(self, packages: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._holders.get(name, ONE_PIN + name) for name in packages))

    def _free(self, name: str) -> str:
        # One prefix holds a name only once.
        while name in self._pulled:
            name += "+"
        return name

    def _unknown(self, package: str, user: RecipeFile | None) -> InputError:
        where = f"{user.path}: " if user else ""
        problem = f"{where}the project has no pin named {package}"
        hint = f"add it to [pypi] in {self._file.path}, and run `store lock`"
        return InputError("unknown-recipe", problem, suggest(package, self._pins, hint))


def with_programs(catalogue: Catalogue, recipe: Recipe, pin: Pin) -> Recipe:
    """Return the recipe of a source `pin` with the programs that its build calls for."""
    asked = (*pin.programs, *(tool.name for tool in pin.build))
    tools = catalogue.system(recipe.build.system, ()).tools_for(asked)
    return msgspec.structs.replace(
        recipe, build_requires=with_requirements(recipe.build_requires, tools)
    )


def _required_as(holder: Recipe, pulled: Mapping[str, Recipe]) -> str:
    recipe = pulled.get(holder.name, holder)
    return f"{recipe.name}@{recipe.version}"


def _version(pin: Pin) -> str:
    return pin.version.replace("!", ".")
