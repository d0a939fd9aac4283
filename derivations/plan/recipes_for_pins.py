"""Generate the recipes of a project's PyPI pins from their lock file.

A pin's own recipe requires only its Python and what its machine code loads, so few ids move when
another pin changes. The lock file's edges, which may form cycles, are followed by recipes that
have no files: `pins+NAME` requires all that NAME needs, and `pins` requires every pin
that the project ships.
"""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import msgspec

from derivations.accepted_catalogue import PROJECT_LOCK_FILE
from derivations.catalogue import BUILT_IN, Catalogue
from derivations.errors import InputError, suggest
from derivations.graph_walk import nearest_first
from derivations.plan.already_installed_packages import (
    Holdings,
    own_pins,
)
from derivations.plan.development_checkouts import LEFTOVERS
from derivations.plan.match_extensions_to_variants import Extension
from derivations.recipe_file import RecipeFile
from derivations.recipes.build_systems import with_requirements
from derivations.recipes.lockfile import FORMAT, Lock, Pin, relock_hint
from derivations.recipes.pin_requests_for_platform import pin_keys
from derivations.recipes.platforms import Platform
from derivations.recipes.project import Project
from derivations.recipes.project_pin_tables import (
    ALL_PINS,
    EDITABLE,
    GROUP,
    LOCAL_PINS,
    ONE_PIN,
    PIN_REGISTRY,
    PYTHON,
    WITH_NEEDS,
    PinSpec,
)
from derivations.recipes.recipe import Build, Check, Import, Recipe, Registry, Run, Seal, Source
from derivations.recipes.registries import rules_of


class ProjectPins:
    """The generated recipes of a project's pins on one platform.

    `held` are the packages that the project's recipes install. Raises InputError if `lock` does not
    fit them. A package that was pulled may hold pins of another project: `pulled` maps the name of
    each of those to that package, through which it must be required. `extensions` give those held
    packages that the project does not name itself.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        platform: Platform,
        lock: Lock,
        held: Holdings,
        pulled: Mapping[str, Recipe],
        extensions: Mapping[str, Extension],
    ) -> None:
        self._file = catalogue.recipe(ALL_PINS)
        self._whole = self._file.versions[self._file.default]
        self._options = catalogue.project.pin_options
        self._specs = defaultdict(PinSpec, pin_keys(catalogue.project, platform))
        self._local = set(lock.local)
        self._catalogue, self._lock, self._pulled = catalogue, lock, pulled
        self._extensions = extensions
        self._of_host = platform.host_libraries
        path = self._file.lock_to_read(self._whole, platform)
        own = own_pins(lock, held, path, relock_hint(self._whole, platform.name))
        self._pins = {pin.name: pin for pin in own}
        keys: dict[str, tuple[Registry, str]] = {
            p.name: (PIN_REGISTRY, p.name) for p in lock.packages
        }
        keys |= {u.name: (PIN_REGISTRY, u.name) for u in lock.held}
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
            known = self._pins | self._holders if name.startswith(WITH_NEEDS) else self._pins
            if "+" in name and package not in known:
                raise self._unknown(package, user)
            lock = None
            if name.startswith(ONE_PIN):
                recipe = self._one_pin(pin := self._pins[package])
                lock = recipe.imports and Lock(FORMAT, recipe.imports, (self._located(pin),))
            elif name.startswith(WITH_NEEDS):
                recipe = self._with_needs(package)
            elif name.startswith(EDITABLE):
                recipe = self._editable(self._pins[package])
            else:
                recipe = self._all_pins() if name == ALL_PINS else self._local_pins()
            self._files[name] = msgspec.structs.replace(
                self._file, versions={recipe.version: recipe}, default=recipe.version, lock=lock
            )
        return self._files[name]

    def _all_pins(self) -> Recipe:
        shipped = [name for name in (*self._pins, *self._holders) if name not in self._local]
        return msgspec.structs.replace(
            self._whole,
            name=self._free(ALL_PINS),
            # A graph tells it by this from the recipe that is locked.
            version="1",
            requires=(*self._whole.requires, *self._recipes_of(shipped)),
            run=self._other_variants(shipped),
            build_requires=(),
            imports=None,
            environment=self._options.environment,
        )

    def _local_pins(self) -> Recipe:
        editable = (EDITABLE + name for name in self._pins if self._specs[name].editable)
        return Recipe(
            self._free(LOCAL_PINS),
            "1",
            description="The project's pins, with those that it does not ship",
            group=GROUP,
            requires=(ALL_PINS, *self._recipes_of(self._lock.local), *editable),
            run=self._other_variants(self._lock.local),
        )

    def _editable(self, pin: Pin) -> Recipe:
        spec = self._specs[pin.name]
        if not spec.editable:
            hint = "give it a path and editable = true"
            raise self._catalogue.project.error(pin.name, f"{pin.name} is not editable", hint)
        words = shlex.join([pin.name, spec.path])
        return Recipe(
            EDITABLE + pin.name,
            _version(pin),
            description=f"Makes Python import the modules of {pin.name} from their directory",
            group=GROUP,
            requires=(PYTHON, ONE_PIN + pin.name),
            source=(
                msgspec.structs.replace(
                    _own_source(self._catalogue.project, pin, spec), into="own"
                ),
                Source(path=f"{BUILT_IN}/editable", exclude=("__pycache__",)),
            ),
            build=Build(script=f"python3 write_finder.py {words}\n"),
            provides={PIN_REGISTRY: ()},
        )

    def _with_needs(self, package: str) -> Recipe:
        pin = self._pins.get(package)
        return Recipe(
            self._free(WITH_NEEDS + package),
            _version(pin) if pin else self._holders[package].partition("@")[2],
            description=f"The pin {package}, with all that it needs",
            group=GROUP,
            requires=self._recipes_of(self._needed(package)),
            run=self._other_variants(self._needed(package)),
        )

    def _one_pin(self, pin: Pin) -> Recipe:
        spec = self._specs[pin.name]
        host_libraries = (*self._options.host_libraries, *spec.host_libraries)
        seal = Seal(
            remove=spec.remove,
            keep_links=spec.keep_links,
            keep_prefixes=spec.keep_prefixes,
            host_libraries=host_libraries,
        )
        holders = self._recipes_of(n for n in self._needed(pin.name) if n in self._holders)
        recipes = with_requirements(spec.requires, (*self._whole.requires, *holders))
        importer = msgspec.structs.replace(self._whole, requires=recipes)
        if built := rules_of(PIN_REGISTRY).recipe_for_pin(pin, self._lock, importer):
            built = with_programs(self._catalogue, self._with_own_keys(built, pin, spec), pin)
            return msgspec.structs.replace(built, name=ONE_PIN + pin.name, seal=seal)
        requires = [PYTHON, *spec.requires]
        for library in pin.loads:
            if not any(fnmatchcase(library, p) for p in (*self._of_host, *host_libraries)):
                requires += self._givers(library, pin) or self._usual(library, spec) or recipes
        return Recipe(
            ONE_PIN + pin.name,
            _version(pin),
            license=pin.license,
            group=GROUP,
            requires=tuple(dict.fromkeys(requires)),
            imports=Import(PIN_REGISTRY, (pin.name,)),
            seal=seal,
        )

    def _with_own_keys(self, built: Recipe, pin: Pin, spec: PinSpec) -> Recipe:
        """Return the recipe of a source `pin` with what the project says of its build."""
        main, *wheels = built.source
        if spec.own_source:
            main = _own_source(self._catalogue.project, pin, spec)
        tools = (*built.build_requires, *self._recipes_of(pin.built_with))
        # What only groups have would be missing where this pin is shipped.
        absent = set() if pin.name in self._local else self._local
        met = [name for name in built.check.ignore_requirements if name not in absent]
        return msgspec.structs.replace(
            built,
            source=(main, *wheels),
            patches=spec.patches,
            build_requires=with_requirements(spec.build_requires, tools),
            build=msgspec.structs.replace(
                spec.build,
                system=built.build.system,
                directory=spec.subdirectory,
                before=built.build.before + spec.build.before,
            ),
            check=Check(ignore_requirements=(*met, *spec.omit)),
        )

    def _located(self, wheel: Pin) -> Pin:
        from urllib.parse import quote

        spec = self._specs[wheel.name]
        address = f"file://{quote(os.fsencode(spec.path))}" if spec.path else spec.url
        return msgspec.structs.replace(wheel, address=address)

    def _givers(self, library: str, user: Pin) -> tuple[str, ...]:
        """Return the recipe of a pin that has `library`, if any. One that `user` needs is best."""
        needed = self._needed(user.name)
        return self._recipes_of(sorted(self._offering[library], key=lambda n: n not in needed)[:1])

    def _usual(self, library: str, spec: PinSpec) -> list[str]:
        """Return the catalogue's recipe for `library`, unless the project names its own recipes."""
        if spec.requires or self._options.requires:
            return []
        known = self._catalogue.system("python", ()).wheel_libraries
        return [name for name, libraries in known.items() if library in libraries]

    def _needed(self, package: str) -> list[str]:
        """Return `package` and all that it needs by the lock file's edges."""
        # A group may ask for an extra of a pin that is shipped, which adds edges.
        hidden = set() if package in self._local else self._local

        def needs(name: str) -> list[str]:
            pin = self._pins.get(name)
            return [other for other in pin.needs if other not in hidden] if pin else []

        return nearest_first([package], needs)

    def _recipes_of(self, packages: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._holders.get(name, ONE_PIN + name) for name in packages))

    def _other_variants(self, packages: Sequence[str]) -> Run:
        """Return what the extensions among `packages` add, so that each backend has its own."""
        extensions = (self._extensions[name] for name in packages if name in self._extensions)
        recipes = (recipe for one in extensions for recipe in (*one.bases, *one.recipes))
        names = {_required_as(recipe, self._pulled) for recipe in recipes}
        return Run(requires=tuple(sorted(names.difference(self._recipes_of(packages)))))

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
    asked = (*pin.programs, *pin.built_with, *(tool.name for tool in pin.build))
    tools = catalogue.system(recipe.build.system, ()).tools_for(asked)
    return msgspec.structs.replace(
        recipe, build_requires=with_requirements(recipe.build_requires, tools)
    )


def _own_source(project: Project, pin: Pin, spec: PinSpec) -> Source:
    if spec.git:
        return Source(git=spec.git, commit=pin.file)
    if spec.url:
        return Source(url=spec.url, sha256=pin.sha256)
    # Else each change to the project or to its lock files would build this pin again.
    names = (PROJECT_LOCK_FILE, "locks")
    ours = (project.path, *project.recipes, *(f"{project.directory}/{name}" for name in names))
    inside = (path.removeprefix(spec.path) for path in ours if path.startswith(f"{spec.path}/"))
    return Source(path=spec.path, exclude=(*inside, *LEFTOVERS) if os.path.isdir(spec.path) else ())


def _required_as(holder: Recipe, pulled: Mapping[str, Recipe]) -> str:
    recipe = pulled.get(holder.name, holder)
    return f"{recipe.name}@{recipe.version}"


def _version(pin: Pin) -> str:
    return pin.version.replace("!", ".")
