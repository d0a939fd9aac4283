"""Apply a project's `[replace]` to builds that have been planned without it.

Each build above a replaced library gets a new step, which depends on the old one as its `original`.
Most only take its files (`relinked`). An import that holds a replaced pin is imported again. A
recipe that has a replaced recipe among its build-requires is built again, and needs no original.
"""

from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from derivations.catalogue import Catalogue
from derivations.derivation import (
    Dependency,
    DependencyKind,
    Derivation,
    ReplacedPackage,
    Step,
    closure,
    derivation_id,
    relative_path,
)
from derivations.errors import InputError
from derivations.graph_walk import dependencies_first
from derivations.plan.version_conflict_checks import mixes, recipe_member
from derivations.recipes.library_replacement_table import pin_named, replaced_pins, replaced_recipes
from derivations.recipes.lockfile import Lock, Pin, lock_path, read_any_lock
from derivations.recipes.project_pin_tables import GROUP, ONE_PIN, WITH_NEEDS
from derivations.recipes.recipe import Recipe, Registry, variable_name

_Edge = tuple[DependencyKind, Step]


def replacement_lock(
    catalogue: Catalogue, registry: Registry, platform: str
) -> tuple[str, Lock | None]:
    """Return the path of the lock file with a project's new pins of `registry`, and its content."""
    recipe = Recipe("replace", registry)
    path = lock_path(f"{catalogue.project.directory}/locks", recipe, platform)
    try:
        return path, read_any_lock(path, recipe, platform, catalogue.drafts)
    except InputError as error:
        if error.reason == "no-lock":
            return path, None
        if error.reason == "bad-lock":
            error.hint = "restore it from version control, or delete it and run `store lock`"
        raise


def stands_for(new: Pin, old: Pin) -> bool:
    """Whether `new` has been locked to take the place of `old`, and from the same index."""
    return (new.name, new.index) == (old.name, old.index) and old.version in new.replaces


class Replacer:
    """Applies the project's `[replace]` on one platform. `plan_one` plans a `NAME[@VERSION]`."""

    def __init__(
        self, catalogue: Catalogue, platform: str, plan_one: Callable[[str], Step]
    ) -> None:
        self._project, self._platform, self._plan_one = catalogue.project, platform, plan_one
        self._recipes = replaced_recipes(self._project.replace)
        self._versions = replaced_pins(self._project.replace)
        self._lock = cache(lambda registry: replacement_lock(catalogue, registry, platform))
        self._successor = cache(self._plan_successor)
        # For each step without `[replace]`: the step with it, and all that it has had replaced.
        self._new: dict[Step, Step] = {}
        self._replaced: dict[Step, set[ReplacedPackage]] = {}
        self._by_id: dict[str, Step] = {}

    def apply(self, goals: Sequence[Step]) -> list[Step]:
        """Return the steps that take the place of `goals`. Raises InputError."""
        self._by_id |= {step.id: step for step in closure(goals)}
        for step in dependencies_first(goals, self._needs, cycle_error=self._cycle_error):
            if (new := self._in_place_of(step)) is step:
                self._new[step], self._replaced[step] = self._over_new_dependencies(step)
            else:
                own = ReplacedPackage(step.name, step.derivation.version, new.derivation.version)
                self._new[step], self._replaced[step] = self._new[new], self._replaced[new] | {own}
        for goal in goals:
            members = (recipe_member(step.recipe) for step in closure([self._new[goal]], "run"))
            for mix in mixes(members):
                raise mix.error(f"{self._project.path}: with [replace], {goal.name}")
        return [self._new[goal] for goal in goals]

    def require_all_used(self) -> None:
        """Raise InputError for an entry that names nothing which `apply` has met."""
        names = {step.name for step in self._new}
        pins = {(p.registry, p.name) for step in self._new for p in step.derivation.packages}
        for key in self._project.replace:
            if key not in names and pin_named(key) not in pins:
                problem = f"{key} in [replace] has no effect, as the project does not run with it"
                hint = "remove it; `store sbom` lists what it runs with, and a pin that is built "
                hint += "from source is changed under [pypi]"
                raise self._project.error(key, problem, hint, "unused-option")

    def _needs(self, step: Step) -> list[Step]:
        if (new := self._in_place_of(step)) is not step:
            return [new]
        return [needed for kind, needed in step.dependencies if self._follows(kind, needed)]

    def _follows(self, kind: DependencyKind, needed: Step) -> bool:
        """Whether a dependency gets its replacements. The libraries of build tools do not."""
        return kind == "run" or (kind == "build" and needed.name in self._recipes)

    def _in_place_of(self, step: Step) -> Step:
        if step.name not in self._recipes:
            return step
        new = self._successor(step.name)
        return step if new.id == step.id else new

    def _plan_successor(self, name: str) -> Step:
        """Plan the recipe that replaces `name`. It takes that name, which links lead to."""
        try:
            step = self._plan_one(text := self._recipes[name])
        except InputError as error:
            if error.reason == "unknown-version":
                error.hint += '; add the new one there as [versions."VERSION"], and keep the old'
            raise
        if step.is_stored or any(below.name == name for below in closure(step.needs(), "run")):
            cause = "has no recipe here" if step.is_stored else f"needs {name} itself"
            hint = f"give it a recipe whose requires and build-requires do not hold {name}"
            raise self._project.error(name, f"{text} cannot replace {name}, as it {cause}", hint)
        # It was planned apart, and two steps of one id would both be made.
        for below in closure(step.needs()):
            self._by_id.setdefault(below.id, replace(below, dependencies=self._known(below)))
        renamed = replace(step, recipe=replace(step.recipe, name=name))
        return self._with(renamed, replace(step.derivation, name=name), self._known(step))

    def _known(self, step: Step) -> tuple[_Edge, ...]:
        return tuple((kind, self._by_id[needed.id]) for kind, needed in step.dependencies)

    def _over_new_dependencies(self, step: Step) -> tuple[Step, set[ReplacedPackage]]:
        """Return `step` with its replaced pins and dependencies, and what has been replaced."""
        pins, own = self._new_pins(step)
        replaced = own.union(*(self._replaced[needed] for needed in self._needs(step)))
        if not replaced:
            return step, replaced
        if step.is_stored:
            first = min(replacement.key for replacement in replaced)
            problem = f"{first} cannot be replaced in {step.name}, which has no recipe here"
            raise self._project.error(first, problem, "give its recipe with --recipes")
        edges = [(k, self._new[n] if self._follows(k, n) else n) for k, n in step.dependencies]
        is_built_again = any(k == "build" and (k, n) not in step.dependencies for k, n in edges)
        derivation = replace(step.derivation, replaces=tuple(sorted(replaced, key=str)))
        if is_built_again:
            derivation = _with_version_variables(derivation, replaced)
        elif derivation.script or derivation.packages:
            edges.append(("original", step))
            if not own:
                derivation = replace(derivation, relinked=True)
                kinds = ("run", "original", *(("base", "check") if derivation.check.script else ()))
                edges = [(kind, needed) for kind, needed in edges if kind in kinds]
        derivation = _with_pins(derivation, pins, replaced)
        recipe = replace(step.recipe, version=derivation.version)
        # No compile cache is known to suit it, as it may now see the project's code.
        changed = replace(step, pins=pins, recipe=recipe, owner="")
        return self._with(changed, derivation, edges), replaced

    def _new_pins(self, step: Step) -> tuple[tuple[Pin, ...], set[ReplacedPackage]]:
        """Return the pins that `step` is to import, and what has been replaced among them."""
        pins, replaced = {pin.name: pin for pin in step.pins}, set()
        for package in step.derivation.packages:
            version = self._versions.get((package.registry, package.name), package.version)
            if version != package.version:
                replacement = ReplacedPackage(
                    package.name, package.version, version, package.registry
                )
                pins[package.name] = self._locked(package.registry, pins[package.name], replacement)
                replaced.add(replacement)
        return tuple(pins.values()), replaced

    def _locked(self, registry: Registry, old: Pin, wanted: ReplacedPackage) -> Pin:
        path, lock = self._lock(registry)
        for pin in lock.packages if lock else ():
            if pin.version == wanted.new and stands_for(pin, old):
                return pin
        problem = f"[replace] would replace {wanted}, and {path} does not hold that"
        hint = f"run `store lock --platform {self._platform}`, with the names that you gave here"
        raise InputError("stale-lock", problem, hint)

    def _with(self, step: Step, derivation: Derivation, edges: Sequence[_Edge]) -> Step:
        """Return `step` with another derivation and other dependencies, and so with a new id."""
        ordered = tuple(sorted(edges, key=lambda edge: (edge[1].name, edge[0])))
        ids = tuple(Dependency(needed.name, kind, needed.id) for kind, needed in ordered)
        id = derivation_id(derivation := replace(derivation, dependencies=ids))
        driver = max([step.recipe.gpu.driver, *(n.driver for k, n in ordered if k == "run")])
        path = relative_path(derivation, id)
        new = replace(step, id=id, path=path, derivation=derivation, driver=driver)
        return self._by_id.setdefault(id, replace(new, dependencies=ordered))

    def _cycle_error(self, cycle: list[Step]) -> InputError:
        names = " -> ".join(dict.fromkeys(step.name for step in cycle))
        problem = f"with [replace], these would need each other: {names}"
        return self._project.error("replace", problem, "remove one of their requires", "cycle")


def _with_version_variables(derivation: Derivation, replaced: set[ReplacedPackage]) -> Derivation:
    """Update each `$NAME_VERSION` that the build script is given for a replaced recipe."""
    new = {f"{variable_name(r.name)}_VERSION": r.new for r in replaced if not r.registry}
    variables = {name: new.get(name, old) for name, old in derivation.build_environment.items()}
    return replace(derivation, build_environment=variables)


def _with_pins(
    derivation: Derivation, pins: Sequence[Pin], replaced: set[ReplacedPackage]
) -> Derivation:
    """Put `pins` into `derivation`. A path that is named for a project's pin takes its version."""
    packages = tuple(
        replace(old, version=pin.version, sha256=pin.sha256.lower(), reaches_out=pin.reaches_out)
        for old, pin in zip(derivation.packages, pins, strict=True)
    )
    version = derivation.version
    for one in replaced:
        is_named = derivation.name in (ONE_PIN + one.name, WITH_NEEDS + one.name)
        if is_named and derivation.group == GROUP and one.old.replace("!", ".") == version:
            version = one.new.replace("!", ".")
    return replace(derivation, packages=packages, version=version)
