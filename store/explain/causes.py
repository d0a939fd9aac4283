"""Why a path has the id that it has, and not that of the nearest one that exists."""

import contextlib
import glob
from collections.abc import Iterable

import msgspec

from derivations.derivation import Dependency, Derivation, Step, closure, derivation_id
from derivations.errors import InputError
from store.build.listings import attempts, folders_of
from store.context import Context
from store.errors import StoreError
from store.explain.changes import Change, file_changes, own_changes, platform_changes
from store.objects.names import id_of
from store.objects.path import StorePath, closure_of, path_at, path_below
from store.realise.resolve import Request, Resolved, existing, resolve


class ChangedRecipe(msgspec.Struct, frozen=True):
    """What changed in one recipe or platform.

    `chain` is a shortest chain from there to the request. `moved` names all whose ids it moves.
    """

    name: str
    recipe: str
    changes: list[Change]
    chain: list[str]
    moved: list[str]


class Explanation(msgspec.Struct, frozen=True):
    """`nearest` is empty if `path` is `present`, or if no other path has its name."""

    name: str
    path: str
    present: bool
    nearest: str = ""
    causes: list[ChangedRecipe] = []


def explain(context: Context, request: Request, against: str = "") -> list[Explanation]:
    """Say what changed for each name since the nearest existing path, or since `against`."""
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
    return [explainer.explain(target, other) for target in targets]


class Explainer:
    """Knows the derivations of `steps`' closure, and reads earlier ones from manifests."""

    def __init__(self, context: Context, steps: Iterable[Step]) -> None:
        self._context = context
        self._steps = {step.id: step for step in closure(steps)}
        self._roots = [context.store.root, *context.store.areas]
        self._paths: dict[str, dict[str, StorePath]] = {}
        # By both ids: a dry run asks about every step, and so meets each pair many times.
        self._changes: dict[tuple[str, str], list[Change]] = {}

    def explain(self, target: Resolved, other: StorePath | None = None) -> Explanation:
        found = self._context.store.peek(target.path)
        location = self._context.store.location_of(target.path)
        if found and isinstance(target, Step) and not other:
            return Explanation(target.name, location, True)
        new = target.derivation if isinstance(target, Step) else target.manifest.derivation
        if other and other.root not in self._roots:
            self._roots.append(other.root)
            self._paths.clear()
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

    def _since_last_attempt(self, step: Step, location: str) -> Explanation:
        """With no path to compare, take a build that failed."""
        for path, earlier in attempts(self._context.store, step.path):
            changes = self._own_changes(earlier.derivation, step.derivation, step)
            if changes and not self._context.store.peek(path):
                cause = ChangedRecipe(
                    step.name, step.recipe_path, changes, [step.name], [step.name]
                )
                return Explanation(step.name, location, False, f"the last build, {path}", [cause])
            break
        return Explanation(step.name, location, False)

    def _own_changes(self, old: Derivation, new: Derivation, step: Step | None) -> list[Change]:
        """A source directory's files are named, if a build here has recorded the old ones."""
        labels = [origin.source.label for origin in step.sources] if step else []
        changes = []
        for change in own_changes(old, new, labels):
            sides = [(side or "").split(" ")[:2] for side in (change.old, change.new)]
            files = []
            if (
                step
                and change.field.startswith("source[")
                and sides[0][0] == sides[1][0] == "folder"
            ):
                recorded = (
                    a.folders.get(sides[0][1]) for _, a in attempts(self._context.store, step.path)
                )
                if (then := next(filter(None, recorded), None)) is not None:
                    files = file_changes(then, folders_of(step)[sides[1][1]], change.field[7:-1])
            changes += files or [change]
        return changes

    def _named(self, name: str) -> dict[str, StorePath]:
        """The readable paths of that name, by id."""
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
        """Walk both graphs together, breadth first, wherever the ids differ."""
        old_paths = {used.name: used.path for used in earlier.manifest.built_against}
        with contextlib.suppress(StoreError):
            old_paths |= {path.name: path.path for path in closure_of([earlier])[:-1]}
        old_ids = {name: id_of(path) for name, path in old_paths.items()}
        found: dict[str, tuple[str, list[Change]]] = {}
        users: dict[str, list[str]] = {top.name: []}
        queue = [(earlier.manifest.derivation, top, (earlier.manifest.id, id))]
        for old, new, ids in queue:
            step = self._steps.get(ids[1])
            if ids not in self._changes:
                self._changes[ids] = self._own_changes(old, new, step)
            if changes := self._changes[ids]:
                found[new.name] = step.recipe_path if step else "", changes
            before = {used.name: used for used in old.dependencies}
            old_ids |= {name: used.id for name, used in before.items()}
            for used in new.dependencies:
                if (was := before.get(used.name, used)).id == used.id:
                    continue
                users.setdefault(used.name, []).append(new.name)
                if len(users[used.name]) > 1:
                    continue
                now = self._derivation(used)
                if (then := self._derivation(was)) is None and now:
                    guess = self._rewound(now, old_ids)
                    then = guess if derivation_id(guess) == was.id else None
                if now and then:
                    queue.append((then, now, (was.id, used.id)))
                else:
                    found[used.name] = self._unknown(was, used, old_paths.get(used.name, ""))
        causes = [
            ChangedRecipe(name, recipe, changes, _chain(name, users), _moved(name, users))
            for name, (recipe, changes) in found.items()
        ]
        if changes := platform_changes(earlier.manifest.derivation, top):
            name = f"platform {top.platform.name}"
            causes.append(ChangedRecipe(name, "", changes, [name, top.name], sorted(users)))
        return causes[::-1]

    def _rewound(self, new: Derivation, old_ids: dict[str, str]) -> Derivation:
        """Return `new` with its dependencies' old ids, to test whether anything else changed."""
        needs = []
        for used in new.dependencies:
            if used.name not in old_ids and (inner := self._derivation(used)):
                old_ids[used.name] = derivation_id(self._rewound(inner, old_ids))
            needs.append(msgspec.structs.replace(used, id=old_ids.get(used.name, used.id)))
        return msgspec.structs.replace(new, dependencies=tuple(needs))

    def _unknown(self, was: Dependency, now: Dependency, path: str) -> tuple[str, list[Change]]:
        """Describe the change of a dependency whose old manifest is gone."""
        step = self._steps.get(now.id)
        old, new = path.rpartition("/")[2], step.path.rpartition("/")[2] if step else ""
        pair = (old, new) if old and new else (was.id, now.id)
        return step.recipe_path if step else "", [Change("id (no manifest to compare)", *pair)]


def _distance(compared: tuple[StorePath, list[ChangedRecipe]]) -> tuple[int, int]:
    path, causes = compared
    return sum(len(cause.changes) for cause in causes), -path.manifest.provenance.finished


def _chain(name: str, users: dict[str, list[str]]) -> list[str]:
    chain = [name]
    while users[chain[-1]]:
        chain.append(users[chain[-1]][0])
    return chain


def _moved(name: str, users: dict[str, list[str]]) -> list[str]:
    reached = [name]
    for current in reached:
        reached += [user for user in dict.fromkeys(users[current]) if user not in reached]
    return sorted(reached)
