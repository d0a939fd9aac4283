"""Predict what `realise` would do with each path, and why, without building or pulling."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from derivations.derivation import Step, closure
from store.build.dependency_store_paths import build_of, input_paths
from store.build.make_store_path import made_before
from store.context import Context
from store.explain.rebuild_causes import ChangedRecipe, Explainer
from store.explain.rebuild_messages import in_brief
from store.objects.store_path import StorePath
from store.realise.realise import missing_steps
from store.realise.resolve_names import Request, resolve

Action = Literal["keep", "pull", "reuse", "import", "build"]


class Forecast(msgspec.Struct, frozen=True):
    """What `realise` would do with one path. `why` sums up the `causes` in one line."""

    name: str
    path: str
    action: Action
    why: str
    causes: list[ChangedRecipe] = []


def forecast(context: Context, request: Request) -> list[Forecast]:
    """Return what `realise` would do with each path that it needs, dependencies first."""
    store, targets = context.store, resolve(context, request)
    goals = [target for target in targets if isinstance(target, Step)]
    missing, _ = missing_steps(goals, store.peek)
    pulled: set[str] = set()
    if missing and context.settings.pull_from:
        from store.cache.transfer.pull_instead_of_building import pullable

        offered, missing = pullable(context, goals)
        pulled.update(offered)
    needed = set(closure([*goals, *(need for step in missing for need in step.needs())], "run"))
    rows = [_kept(context, target) for target in targets if isinstance(target, StorePath)]
    explainer, made = Explainer(context, goals), dict[Step, StorePath]()
    for step in filter(needed.__contains__, closure(goals)):
        location = f"{store.root}/{step.path}"
        if found := store.peek(step.path):
            made[step] = found
            rows.append(_kept(context, found))
        elif step.path in pulled:
            rows.append(Forecast(step.name, location, "pull", "a trusted cache has it"))
        else:
            told = explainer.explain(step)
            why = in_brief(told.causes, step.name) or "no path of that name exists yet"
            action: Action = "import" if step.pins else "build"
            if step.derivation.relinked:
                action, why = "reuse", f"[replace] gives it the files of {step.real_build.path}"
            elif earlier := _reusable(context, step, made):
                action, why = "reuse", f"{why}; its build sees what that of {earlier.path} saw"
            rows.append(Forecast(step.name, location, action, why, told.causes))
    return rows


def _kept(context: Context, path: StorePath) -> Forecast:
    where = "the store" if path.root == context.store.root else f"the area {path.root}"
    return Forecast(path.name, path.location, "keep", f"it is in {where}")


def _reusable(context: Context, step: Step, made: Mapping[Step, StorePath]) -> StorePath | None:
    """Return an existing store path that makes building `step` needless, if all dependencies exist.

    This is early cutoff: the dependencies' ids have changed, but not their content.
    """
    if not step.needs() or not all(need in made for need in step.needs()):
        return None
    key = build_of(context.store, step.derivation, input_paths(context.store, step, made)).key()
    return made_before(context, key, step.path)
