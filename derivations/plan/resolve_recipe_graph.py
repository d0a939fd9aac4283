"""Resolve package names to a graph of recipes, choosing the platform and the versions."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial

from derivations.accepted_catalogue import ProjectLock
from derivations.catalogue import Catalogue
from derivations.derivation import EdgeKind, Step
from derivations.errors import InputError
from derivations.gpu_backends import LIBRARY_BACKEND
from derivations.graph_walk import dependencies_first, nearest_first
from derivations.plan.already_installed_packages import (
    Holdings,
    holdings_of,
    not_held,
    python_projects_of,
)
from derivations.plan.apply_project_to_recipes import (
    check_python,
    default_options,
    project_overrides,
    require_suited_python,
)
from derivations.plan.development_checkouts import with_checkout
from derivations.plan.gpu_target_checks import model_name, with_slimming
from derivations.plan.gpu_variant_checks import with_targets
from derivations.plan.match_extensions_to_variants import Extension, find_extension
from derivations.plan.paths_without_recipes import held_by, stored_file
from derivations.plan.recipes_for_pins import ProjectPins
from derivations.plan.version_conflict_checks import contested_dependencies, mixes, recipe_member
from derivations.recipe_file import RecipeFile
from derivations.recipes.build_systems import check_build, with_system
from derivations.recipes.conditions import with_cases, with_facts
from derivations.recipes.lockfile import Lock
from derivations.recipes.options import parse_overrides, resolve
from derivations.recipes.pin_requests_for_platform import pin_keys
from derivations.recipes.platforms import DEFAULT_PLATFORM, Platform
from derivations.recipes.project_pin_tables import ALL_PINS, PYTHON, names_pins, path_name
from derivations.recipes.recipe import Recipe

Key = tuple[str, str]
Choice = tuple[RecipeFile, Recipe]
# A `NAME[@VERSION]`, and the recipe that asks for it.
_Wanted = tuple[str, RecipeFile | None]


class Graph:
    """Chooses the recipe version for each name on one platform, and finds its dependencies."""

    def __init__(
        self,
        catalogue: Catalogue,
        names: Sequence[str],
        platform: str = "",
        overrides: Sequence[str] = (),
    ) -> None:
        self.catalogue = catalogue
        self.overrides = parse_overrides(overrides)
        self._versions: Mapping[str, str] = {}
        # The dependencies of pulled store paths, by name. They are used in place of recipes.
        self._held: Mapping[str, Step] = {}
        self._stored: dict[str, Step | None] = {}
        self._asked_platform = platform or catalogue.project.platform
        self._project = project_overrides(catalogue)
        self._because = f"{'--platform' if platform else catalogue.project.path} asks for"
        # The copies of this graph share them. None while the pins are left out.
        self._pins: Callable[[], ProjectPins] | None = None
        self.platform = catalogue.platform(self._asked_platform or self._called_for(names))
        check_python(catalogue, self.platform)
        self._project_lock = ProjectLock(catalogue) if catalogue.project.path else None
        if self._project_lock:
            self._project_lock.use_platform(self.platform)
        self._expansions: dict[Key, Recipe] = {}
        self._choices: dict[str, Choice] = {}
        self._edges: dict[Key, list[tuple[EdgeKind, Choice]]] = {}
        # Locks that have been solved and not yet saved, by the paths of their files.
        self.unsaved_locks: dict[str, Lock] = {}
        self._pins = cache(self._project_pins)

    def without_pins(self) -> "Graph":
        """Return a graph with no edge to the project's pins, which needs no lock file of theirs."""
        other = self._with({})
        other._pins = None
        return other

    def settled(self, names: Sequence[str]) -> list["Graph"]:
        """Return a graph for each of `names`, with versions chosen for unversioned dependencies.

        A plain `NAME` takes the version of a `NAME@VERSION` among `names`, or of one that the same
        build also depends on.
        """
        asked = [path_name(name).partition("@") for name in names]
        count = Counter(name for name, _, _ in set(asked))
        shared = self._with({name: v for name, _, v in asked if v and count[name] == 1})
        shared = shared._over_stored(names)
        if not _mixed_versions(shared, list(map(shared.choose, names))):
            return [shared] * len(names)
        return [shared._without_mixes(name) for name in names]

    def choose(self, text: str, user: RecipeFile | None = None) -> Choice:
        """Return the recipe that `NAME[@VERSION]` means, with `[[case]]` and build system applied.

        `user` is the recipe that asks for it, for error messages.
        """
        if text not in self._choices:
            self._choices[text] = self._choose(text, user)
        return self._choices[text]

    def _choose(self, text: str, user: RecipeFile | None) -> Choice:
        file, named = self._named(text, user)
        recipe = named or file.choose(self.platform)
        if recipe is None or not self.platform.takes(recipe.platform):
            offered = ", ".join(f"{r.version} on {r.platform}" for r in file.versions.values())
            raise InputError(
                "platform-mix",
                f"{text} does not exist for {self.platform.name}, which {self._because}",
                f"{file.path} has {offered}; ask for such a platform, "
                f'or give the recipe a version with platform = "{self.platform.name}"',
            )
        require_suited_python(file, recipe, self.platform, is_named=bool(named))
        if file.stored:
            return file, recipe
        if self._project_lock:
            self._project_lock.use_recipe(self.platform.name, file, recipe, is_default=not named)
        if (key := key_of(recipe)) not in self._expansions:
            self._expansions[key] = self._expanded(file, recipe, self.platform)
        return file, self._expansions[key]

    def adopt(self, file: RecipeFile, recipe: Recipe) -> Choice:
        """Apply `[[case]]` and the build system to a generated `recipe`, as if from `file`."""
        return file, self._expanded(file, recipe, self.platform)

    def options_of(self, recipe: Recipe) -> dict[str, str]:
        """Return the option values that the project and `--set` give `recipe`. `--set` wins."""
        given = self._project.get(recipe.name, {}) | self.overrides.get(recipe.name, {})
        return default_options(self.catalogue.project, recipe) | given

    def ordered(self, goals: Sequence[Choice], *kinds: EdgeKind) -> list[Choice]:
        """Return the recipes `goals`, after all their dependencies of `kinds` (or any kind)."""
        return dependencies_first(goals, lambda choice: self.needs(choice, *kinds), key_of_choice)

    def needs(self, choice: Choice, *kinds: EdgeKind) -> list[Choice]:
        """Return the direct dependencies of these kinds, or all of them if no kind is given."""
        return [other for kind, other in self.edges(*choice) if kind in kinds or not kinds]

    def edges(self, file: RecipeFile, recipe: Recipe) -> list[tuple[EdgeKind, Choice]]:
        if (key := key_of(recipe)) not in self._edges:
            self._edges[key] = list(self._find_edges(file, recipe))
        return self._edges[key]

    def under_pins(self, extensions: Iterable[Extension] = ()) -> tuple[list[Choice], list[Choice]]:
        """Return the recipes whose Python packages the project's pins use in place of PyPI's.

        They are the run-time closure of its packages, its stand-ins, `[pypi-options] requires` and
        `extensions`, dependencies first. The first list has those that need no pin, and the second
        the rest.
        """
        below: dict[str, Choice] = {}
        above: dict[str, Choice] = {}
        for members in self._closures_beside_pins(extensions):
            for file, recipe in members:
                texts = (*recipe.requires, *recipe.run.requires)
                needs_pin = any(names_pins(t) or t.partition("@")[0] in above for t in texts)
                (above if needs_pin else below).setdefault(recipe.name, (file, recipe))
        return list(below.values()), list(above.values())

    def extensions(self, packages: Iterable[str]) -> dict[str, Extension]:
        """Return the extension for each of the Python `packages` that has one for this project."""
        if not (names := sorted(set(packages))):
            return {}
        members = {recipe.name: recipe for part in self.under_pins() for _, recipe in part}
        if not any(recipe.backend for recipe in members.values()):
            return {}
        expanded = partial(self._expanded, platform=self.platform)
        found = (find_extension(self.catalogue, self.platform, n, members, expanded) for n in names)
        return {name: one for name, one in zip(names, found, strict=True) if one}

    def held_under_pins(self, below: Sequence[Choice], above: Sequence[Choice]) -> Holdings:
        """Return the registry packages of the recipes of `under_pins`, each with its first holder.

        An import that needs a pin is locked over the pins, so its packages do not count.
        """
        held: Holdings = {}
        for file, recipe in below:
            pins = self._lock_of(file, recipe).packages if recipe.imports else ()
            held = {**holdings_of([(recipe, pins)]), **held}
        for _, recipe in above:
            held = {**python_projects_of(recipe), **held}
        return held

    def _project_pins(self) -> ProjectPins:
        lock = self._lock_of(*self.without_pins().choose(ALL_PINS))
        pulled = {
            recipe.name: members[-1][1]
            for members in self._closures_beside_pins()
            for _, recipe in members
            if names_pins(recipe.name)
        }
        held = self.held_under_pins(*self.under_pins())
        if extensions := self.extensions(not_held(lock.held, held)):
            held = self.held_under_pins(*self.under_pins(extensions.values()))
        return ProjectPins(self.catalogue, self.platform, lock, held, pulled, extensions)

    def _closures_beside_pins(self, extensions: Iterable[Extension] = ()) -> Iterator[list[Choice]]:
        """Yield the run-time closure, less the pins, of each recipe that the project names."""
        project, plain = self.catalogue.project, self.without_pins()
        keys = pin_keys(project, self.platform).values()
        required = (*project.pin_options.requires, *(t for spec in keys for t in spec.requires))
        named = (*required, *project.packages, *project.stand_ins, PYTHON)
        named += tuple(text for extension in extensions for text in extension.names)
        names = plain._among(list(dict.fromkeys(named)))
        for name, settled in zip(names, plain.settled(names), strict=True):
            yield settled.ordered([settled.choose(name)], "run", "run-only")

    def _lock_of(self, file: RecipeFile, recipe: Recipe) -> Lock:
        unsaved = self.unsaved_locks.get(file.lock_to_read(recipe, self.platform))
        return unsaved or file.read_lock(recipe, self.platform)

    def _with(self, versions: Mapping[str, str]) -> "Graph":
        other = copy.copy(self)
        other._versions = {**self._versions, **versions}
        other._choices, other._edges = {}, {}
        return other

    def _over_stored(self, names: Sequence[str]) -> "Graph":
        """Return a graph in which packages pulled from a cache keep their original dependencies."""
        self.ordered(list(map(self.choose, names)))
        if not (stored := list(filter(None, self._stored.values()))):
            return self
        other = self._with({})
        other._held = held_by(stored)
        return other

    def _without_mixes(self, goal: str) -> "Graph":
        """Return a graph in which a `NAME@VERSION` below `goal` replaces the default version."""
        for name, versions in _mixed_versions(self, [self.choose(goal)]).items():
            given = self._project.get(name, {}) | self.overrides.get(name, {})
            is_chosen = name in self._versions or "version" in given or self.catalogue.is_pin(name)
            if not is_chosen:
                default = self.catalogue.recipe(name).choose(self.platform)
                if len(named := versions - {default and default.version}) == 1:
                    return self._with({name: named.pop()})._without_mixes(goal)
        return self

    def _find_edges(self, file: RecipeFile, recipe: Recipe) -> Iterator[tuple[EdgeKind, Choice]]:
        if file.stored:
            for step in file.stored.needs():
                held = stored_file(step, self.catalogue)
                yield "run", (held, held.versions[held.default])
        for text in self._among(recipe.requires):
            yield "run", self.choose(text, file)
        for text in self._among(recipe.run.requires):
            yield "run-only", self.choose(text, file)
        for text in self._among(recipe.build_requires):
            tool = self.choose(text, file)
            yield "build", tool
            for runtime in tool[1].toolchain.runtime:
                yield "run", self.choose(runtime, tool[0])
        for text in self._among(recipe.check.requires):
            yield "check", self.choose(text, file)
        if recipe.check.model_gpu:
            yield "check", self.choose(model_name(), file)
        if not recipe.bare:
            for text in self.platform.base:
                yield "base", self.choose(text)

    def _among(self, texts: Sequence[str]) -> Sequence[str]:
        return texts if self._pins else [text for text in texts if not self.catalogue.is_pin(text)]

    def _expanded(self, file: RecipeFile, recipe: Recipe, platform: Platform | None) -> Recipe:
        values = resolve(recipe, self.options_of(recipe))
        platforms = partial(self.catalogue.part_names, "platform")
        recipe = with_cases(recipe, values, platform, platforms, file.paths)
        recipe = with_facts(recipe, platform) if platform else recipe
        recipe = with_targets(recipe, values, file.paths)
        kept_targets = self.catalogue.project.targets.get(LIBRARY_BACKEND, ())
        recipe = with_slimming(recipe, kept_targets, file.paths)
        check_build(recipe.build, file.paths)
        if is_checkout := recipe.name in self.catalogue.project.develop:
            recipe = with_checkout(recipe, self.catalogue.project)
        if name := recipe.build.system:
            system = self.catalogue.system(name, file.paths)
            return with_system(recipe, system, file.paths, is_checkout)
        return recipe

    def _named(self, text: str, user: RecipeFile | None) -> tuple[RecipeFile, Recipe | None]:
        name, _, version = path_name(text).partition("@")
        if (is_pin := self.catalogue.is_pin(name)) and not self._pins:
            file = self.catalogue.recipe(ALL_PINS)
            return file, file.versions[file.default]
        version = version or self.overrides.get(name, {}).get("version", "")
        version = version or self._versions.get(name, "")
        version = version or self._project.get(name, {}).get("version", "")
        if self._pins and is_pin:
            file = self._pins().file(name, user)
        elif step := self._stored_step(name, version):
            file = stored_file(step, self.catalogue)
        elif name != text.partition("@")[0]:
            problem = f"{user.path + ': ' if user else ''}{text} names a pin, and there are none"
            raise InputError(
                "unknown-recipe", problem, "add it to [pypi] in a project's store.toml"
            )
        else:
            file = self.catalogue.recipe(name, user)
        if version and version not in file.versions:
            raise InputError(
                "unknown-version",
                f"{user.path + ': ' if user else ''}{name} has no version {version}",
                f"{file.path} has {', '.join(file.versions)}",
            )
        return file, file.versions.get(version)

    def _stored_step(self, name: str, version: str) -> Step | None:
        if (held := self._held.get(name)) and version in ("", held.derivation.version):
            return held
        if (text := f"{name}@{version}".rstrip("@")) not in self._stored:
            find, is_recipe = self.catalogue.find_stored, self.catalogue.has(name)
            self._stored[text] = None if is_recipe else find(text, self._asked_platform)
        return self._stored[text]

    def _called_for(self, names: Sequence[str]) -> str:
        """Return the platform that these recipes or their dependencies name, else the default."""
        callers: dict[str, str] = {}

        def needs(wanted: _Wanted) -> list[_Wanted]:
            file, named = self._named(*wanted)
            default = named or file.versions.get(file.default)
            candidates = [default] if default else list(file.versions.values())
            recipe = candidates[0]
            if len({candidate.platform for candidate in candidates}) > 1:
                return []
            if recipe.platform:
                callers.setdefault(recipe.platform, f"{recipe.name} {recipe.version}")
                return []
            # Options depend on the version, so a recipe is expanded only if that is certain.
            recipe = self._expanded(file, recipe, None) if len(candidates) == 1 else recipe
            return [(text, file) for text in recipe.all_requires]

        goals: list[_Wanted] = [(name, None) for name in names]
        nearest_first(goals, needs, key=lambda wanted: wanted[0])
        if len(callers) > 1:
            models = {model for name in callers for model in self.catalogue.platform(name).like}
            callers = {name: who for name, who in callers.items() if name not in models}
        if len(callers) > 1:
            raise InputError(
                "platform-mix",
                ", but ".join(f"{who} calls for {name}" for name, who in callers.items()),
                "choose one with --platform, or ask for versions that share one as NAME@VERSION",
            )
        name, who = next(iter(callers.items()), (DEFAULT_PLATFORM, ""))
        self._because = f"{who} calls for" if who else "is the default"
        return name


def key_of(recipe: Recipe) -> Key:
    return recipe.name, recipe.version


def key_of_choice(choice: Choice) -> Key:
    return choice[1].name, choice[1].version


def _mixed_versions(graph: Graph, goals: Sequence[Choice]) -> dict[str, set[str]]:
    """Map each package to its versions, if one build for `goals` would see several of them."""
    choices = {key_of_choice(choice): choice for choice in graph.ordered(goals)}
    members = {key: recipe_member(recipe) for key, (_, recipe) in choices.items()}

    def needs(*kinds: EdgeKind) -> Callable[[Key], Iterator[Key]]:
        return lambda key: map(key_of_choice, graph.needs(choices[key], *kinds))

    mixed: dict[str, set[str]] = {}
    for _, seen in contested_dependencies(members, needs(), needs("run", "run-only")):
        for mix in mixes(seen):
            if mix.kind == "name":
                mixed.setdefault(mix.subject, set()).update((mix.first.version, mix.second.version))
    return mixed
