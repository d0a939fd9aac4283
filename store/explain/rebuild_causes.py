"""Find what makes a package's id differ from that of the most similar path that exists."""

import contextlib
import glob
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from operator import attrgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from derivations.derivation import Dependency, Derivation, Step, closure, derivation_id
from derivations.errors import InputError
from derivations.graph_walk import dependencies_first, nearest_first
from store.build.record_source_files import attempts, directories_of
from store.context import Context
from store.errors import StoreError
from store.explain.derivation_changes import (
    FieldChange,
    file_changes,
    own_changes,
    platform_changes,
)
from store.objects.store_path import StorePath, closure_of, path_at, path_below
from store.objects.store_path_syntax import id_of
from store.realise.resolve_names import Request, Resolved, existing, resolve


class ChangedRecipe(msgspec.Struct, frozen=True):
    """What changed in one recipe or platform.

    `chain` is a shortest chain of dependants from it to the requested package. `moved` names all
    packages whose ids it changes.
    """

    name: str
    recipe: str
    changes: list[FieldChange]
    chain: list[str]
    moved: list[str]


class Explanation(msgspec.Struct, frozen=True):
    """Why `path` differs from `nearest`, the most similar path that exists.

    `nearest` is empty if there was nothing to compare: a recipe's path is already `present`, or no
    other path has its name. If no path has its name, `causes` has the changes of its dependencies.
    """

    name: str
    path: str
    present: bool
    nearest: str = ""
    causes: list[ChangedRecipe] = []


class _Pair(NamedTuple):
    """One package under an old and a new id. A derivation is None if its manifest is gone."""

    name: str
    ids: tuple[str, str]
    old: Derivation | None
    new: Derivation | None


class _Comparison(NamedTuple):
    """Why a package's old and new ids differ, nearest cause first, and which packages changed."""

    causes: list[ChangedRecipe]
    moved: set[str]


def explain(context: Context, request: Request, against: str = "") -> list[Explanation]:
    """Say why each requested package's id differs from its closest build, or from `against`."""
    targets = resolve(context, request)
    explainer = Explainer(context, [target for target in targets if isinstance(target, Step)])
    other = None
    if against:
        other = path_at(against) or existing(context, Request([against], request.platform))[0]
    for target in targets:
        if other and other.name != target.name:
            raise InputError(
                "usage",
                f"{other.location} is a path of {other.name}, not of {target.name}",
                "`store diff` compares different packages",
            )
    results = []
    for target in targets:
        told = explainer.explain(target, other)
        if isinstance(target, Step) and not (told.present or told.nearest):
            told = replace(told, causes=explainer.changed_dependencies(target))
        results.append(told)
    return results


class Explainer:
    """Finds why the planned builds `steps` have other ids than the store paths that exist."""

    def __init__(self, context: Context, steps: Iterable[Step]) -> None:
        self._context = context
        self._steps = {step.id: step for step in closure(steps)}
        self._roots = [context.store.root, *context.store.areas]
        self._paths: dict[str, dict[str, StorePath]] = {}
        # By both ids: a dry run asks about every step, and so meets each pair many times.
        self._compared: dict[tuple[str, str], _Comparison] = {}

    def explain(self, target: Resolved, other: StorePath | None = None) -> Explanation:
        found = self._context.store.peek(target.path)
        location = self._context.store.location_of(target.path)
        if found and isinstance(target, Step) and not other:
            return Explanation(target.name, location, True)
        new = target.derivation if isinstance(target, Step) else target.manifest.derivation
        if other and other.root not in self._roots:
            self._roots.append(other.root)
            self._paths.clear()
            self._compared.clear()
        others = [path for path in self._named(target.name).values() if path.path != target.path]
        alike = [path for path in others if path.platform.name == new.platform.name]
        id = id_of(target.path)
        compared = [(p, self._causes(p, new, id)) for p in ([other] if other else alike or others)]
        if not compared and isinstance(target, Step) and not found:
            return self._since_last_attempt(target, location)
        if not compared:
            return Explanation(target.name, location, bool(found))
        nearest, causes = min(compared, key=_distance)
        return Explanation(target.name, location, bool(found), nearest.location, causes)

    def changed_dependencies(self, top: Step) -> list[ChangedRecipe]:
        """Return the changes below `top`, a package that has no store path to compare with.

        The nearest dependencies that have a store path on this platform are compared instead.
        """

        def was_built(step: Step) -> bool:
            paths = self._named(step.name).values()
            return any(path.platform.name == step.derivation.platform.name for path in paths)

        def below(step: Step) -> Sequence[Step]:
            return () if was_built(step) else step.needs()

        found: dict[str, _Comparison] = {}
        for step in dependencies_first([top], below, attrgetter("id")):
            if was_built(step):
                found[step.id] = _Comparison(self.explain(step).causes[::-1], set())
            else:
                found[step.id] = _joined(step.name, "", [], [found[s.id] for s in below(step)])
        return found[top.id].causes[::-1]

    def _since_last_attempt(self, step: Step, location: str) -> Explanation:
        """Compare `step` with its last failed build, for when no path of its name exists."""
        for path, earlier in attempts(self._context.store, step.path):
            changes = self._own_changes(earlier.derivation, step.derivation, step)
            if changes and not self._context.store.peek(path):
                cause = ChangedRecipe(
                    step.name, step.recipe_path, changes, [step.name], [step.name]
                )
                return Explanation(step.name, location, False, f"the last build, {path}", [cause])
            break
        return Explanation(step.name, location, False)

    def _own_changes(
        self, old: Derivation, new: Derivation, step: Step | None
    ) -> list[FieldChange]:
        """List what differs between a package's `old` and `new` derivation, dependencies aside.

        For a source directory, the changed files are named if an earlier build recorded its
        listing.
        """
        labels = [origin.source.label for origin in step.sources] if step else []
        changes = []
        for change in own_changes(old, new, labels):
            sides = [(side or "").split(" ")[:2] for side in (change.old, change.new)]
            files = []
            if (
                step
                and change.field.startswith("source[")
                and sides[0][0] == sides[1][0] == "directory"
            ):
                recorded = (
                    a.folders.get(sides[0][1]) for _, a in attempts(self._context.store, step.path)
                )
                if (then := next(filter(None, recorded), None)) is not None:
                    files = file_changes(
                        then, directories_of(step)[sides[1][1]], change.field[7:-1]
                    )
            changes += files or [change]
        return changes

    def _named(self, name: str) -> dict[str, StorePath]:
        """Return by id the builds of `name` in the store and the published trees that it uses."""
        if name not in self._paths:
            paths = self._paths[name] = {}
            for root in self._roots:
                for relative in sorted(glob.glob(f"*/*/{name}/*", root_dir=root)):
                    with contextlib.suppress(StoreError):
                        if path := path_below(root, relative):
                            paths.setdefault(path.manifest.id, path)
        return self._paths[name]

    def _derivation(self, used: Dependency) -> Derivation | None:
        if step := self._steps.get(used.id):
            return step.derivation
        path = self._named(used.name).get(used.id)
        return path.manifest.derivation if path else None

    def _causes(self, earlier: StorePath, top: Derivation, id: str) -> list[ChangedRecipe]:
        """Return why the id of the package `top` differs from that of its `earlier` build.

        Each dependency whose id differs is followed. The cause furthest from `top` comes first.
        """
        first = _Pair(top.name, (earlier.manifest.id, id), earlier.manifest.derivation, top)
        old_paths = cache(partial(_paths_seen_by, earlier))
        old_ids: dict[str, str] = {}
        below: dict[tuple[str, str], list[_Pair]] = {}

        def pair_of(was: Dependency, used: Dependency) -> _Pair:
            now, then = self._derivation(used), self._derivation(was)
            if now and not then and (was.id, used.id) not in self._compared:
                for name, path in old_paths().items():
                    old_ids.setdefault(name, id_of(path))
                guess = self._rewound(now, old_ids)
                then = guess if derivation_id(guess) == was.id else None
            return _Pair(used.name, (was.id, used.id), then, now)

        def differing(pair: _Pair) -> list[_Pair]:
            below[pair.ids] = []
            if pair.old and pair.new and pair.ids not in self._compared:
                before = {used.name: used for used in pair.old.dependencies}
                old_ids.update((name, used.id) for name, used in before.items())
                for used in pair.new.dependencies:
                    if (was := before.get(used.name, used)).id != used.id:
                        below[pair.ids].append(pair_of(was, used))
            return below[pair.ids]

        # Nearest first, since a user's manifest tells the old ids of those whose own is gone.
        nearest_first([first], differing, key=attrgetter("ids"))
        for pair in dependencies_first([first], lambda pair: below[pair.ids], attrgetter("ids")):
            if pair.ids not in self._compared:
                step = self._steps.get(pair.ids[1])
                if pair.old and pair.new:
                    changes = self._own_changes(pair.old, pair.new, step)
                else:
                    changes = [_unknown(pair.ids, old_paths().get(pair.name, ""), step)]
                needed = [self._compared[other.ids] for other in below[pair.ids]]
                recipe = step.recipe_path if step else ""
                self._compared[pair.ids] = _joined(pair.name, recipe, changes, needed)
        causes, moved = self._compared[first.ids]
        if changes := platform_changes(earlier.manifest.derivation, top):
            name = f"platform {top.platform.name}"
            causes = [*causes, ChangedRecipe(name, "", changes, [name, top.name], sorted(moved))]
        return causes[::-1]

    def _rewound(self, new: Derivation, old_ids: dict[str, str]) -> Derivation:
        """Return `new` with its dependencies' old ids, to test whether anything else changed."""

        def without_old_id(user: Derivation) -> Iterable[Derivation]:
            unknown = (used for used in user.dependencies if used.name not in old_ids)
            return filter(None, map(self._derivation, unknown))

        def rewound(user: Derivation) -> Derivation:
            needs = (
                replace(used, id=old_ids.get(used.name, used.id)) for used in user.dependencies
            )
            return replace(user, dependencies=tuple(needs))

        for inner in dependencies_first(without_old_id(new), without_old_id, lambda d: d.name):
            old_ids[inner.name] = derivation_id(rewound(inner))
        return rewound(new)


def _paths_seen_by(path: StorePath) -> dict[str, str]:
    """Map each package that the build of `path` saw to its relative path, where that is known."""
    paths = {used.name: used.path for used in path.manifest.built_against}
    with contextlib.suppress(StoreError):
        paths |= {used.name: used.path for used in closure_of([path])[:-1]}
    return paths


def _unknown(ids: tuple[str, str], old_path: str, step: Step | None) -> FieldChange:
    """Describe the change of a dependency whose old manifest is gone."""
    old, new = old_path.rpartition("/")[2], step.path.rpartition("/")[2] if step else ""
    return FieldChange("id (no manifest to compare)", *((old, new) if old and new else ids))


def _joined(
    name: str, recipe: str, changes: list[FieldChange], needed: Sequence[_Comparison]
) -> _Comparison:
    """Combine the package's own `changes` with the comparisons of its dependencies."""
    ways: dict[str, list[ChangedRecipe]] = defaultdict(list)
    inherited = (cause for comparison in needed for cause in comparison.causes)
    for cause in sorted(inherited, key=lambda cause: len(cause.chain)):
        ways[cause.name].append(cause)
    causes = [ChangedRecipe(name, recipe, changes, [name], [name])] if changes else []
    for nearest, *others in ways.values():
        moved = {name, *nearest.moved}.union(*(cause.moved for cause in others))
        causes.append(replace(nearest, chain=[*nearest.chain, name], moved=sorted(moved)))
    return _Comparison(causes, {name}.union(*(comparison.moved for comparison in needed)))


def _distance(compared: tuple[StorePath, list[ChangedRecipe]]) -> tuple[int, int]:
    path, causes = compared
    return sum(len(cause.changes) for cause in causes), -path.manifest.provenance.finished
