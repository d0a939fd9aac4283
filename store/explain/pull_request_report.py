"""Build what a change needs, and gather what its reviewer wants to know of each package."""

from collections.abc import Mapping, Sequence
from typing import Literal, cast

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import Error, InputError
from derivations.url_parsing import redacted
from store.context import Context
from store.errors import CancelledError
from store.explain.diff import PackageChange, Totals, compared, paths_at, project_at, totals
from store.explain.dry_run import forecast
from store.explain.rebuild_causes import ChangedRecipe, Explainer, Explanation
from store.explain.rebuild_messages import in_brief
from store.objects.manifest import Method
from store.objects.store_path import StorePath, closure_of, path_at
from store.realise.realise import realise, realise_targets
from store.realise.resolve_names import Request, resolve, with_local_pins

Outcome = Literal["failed", "skipped", "reused", "removed"] | Method


class Reviewed(msgspec.Struct, frozen=True):
    """A package whose path is new or gone. `why` sums up the `causes` in one line.

    `change` compares its files with the earlier build's, and is None unless it has been made.
    A failed build has its `error`.
    """

    name: str
    version: str
    outcome: Outcome
    why: str = ""
    causes: list[ChangedRecipe] = []
    change: PackageChange | None = None
    error: str = ""


class Review(msgspec.Struct, frozen=True):
    """What differs from `against`, dependencies first.

    `old` and `new` count the run-time closures. They are None if there is no such whole to count.
    `base_error` says why the checkout that was to be compared with could not be realised.
    """

    against: str
    packages: list[Reviewed]
    old: Totals | None
    new: Totals | None
    base_error: str = ""

    @property
    def has_failed(self) -> bool:
        return any(package.outcome == "failed" for package in self.packages)


def review(context: Context, request: Request, against: str = "") -> Review:
    """Realise as much of `request` as can be, and say what is new, why, and how large.

    `against` is what `diff` takes, and a project there is realised first. Without it, each path
    that is missing now is compared with the most similar one that exists. A failed build is part
    of the result, and raises nothing.
    """
    whole = with_local_pins(context, request)
    goals, every_goal = _planned(context, request), _planned(context, whole)
    if base_error := against and _realise_base(context, request, against):
        against = ""
    base = paths_at(context, Request([against], request.platform), True) if against else []
    earlier, running = {path.name: path for path in base}, closure(goals, "run")
    shipped = {step.path for step in running}
    missing = {plan.path for plan in forecast(context, whole) if plan.action != "keep"}
    in_base = {path.path for path in base}
    explainer = Explainer(context, every_goal)
    # Before building, while the most similar path is not yet the new one.
    told = {
        step: explainer.explain(step, earlier.get(step.name))
        for step in closure(every_goal)
        if step.path not in in_base
        if context.store.location_of(step.path) in missing or (against and step.path in shipped)
    }
    if against:
        unheard_of = (step for step in told if step.path in shipped and step.name not in earlier)
        told |= {step: Explanation(step.name, step.path, False) for step in unheard_of}
    errors = _realise_most(context, request)
    packages = [_reviewed(context, step, why, errors) for step, why in told.items()]
    if not context.catalogue.project.is_named_by(request.names):
        base = closure_of(earlier[goal.name] for goal in goals if goal.name in earlier)
    names = {step.name for step in running}
    packages += [_removed(path) for path in base if path.name not in names]
    made = [path for step in running if (path := context.store.peek(step.path))]
    new = totals(made) if len(made) == len(running) else None
    return Review(redacted(against), packages, totals(base) if against else None, new, base_error)


def _planned(context: Context, request: Request) -> list[Step]:
    targets = resolve(context, request)
    for target in targets:
        if not isinstance(target, Step):
            hint = "name a recipe; `store diff` compares paths that exist"
            raise InputError("usage", f"{target.name} is a store path, and has no build", hint)
    return cast(list[Step], targets)


def _realise_base(context: Context, request: Request, against: str) -> str:
    """Realise the project in `against`, if it is one, and return why that fails, or "".

    It may be broken, and the change its fix.
    """
    try:
        if other := project_at(context, against):
            theirs = Request(other.catalogue.project.packages, request.platform)
            realise_targets(other, resolve(other, theirs))
    except CancelledError:
        raise
    except Error as error:
        context.reporter.warn(f"{against} is not compared with, as it fails: {error.message}")
        return error.message
    return ""


def _realise_most(context: Context, request: Request) -> dict[str, str]:
    """Realise `request` past any failed build, and return the error of each by its path."""
    is_stack = context.catalogue.project.is_named_by(request.names)
    try:
        realise(context.with_settings(keep_going=True), request, together=is_stack)
    except Error as error:
        if not (failed := cast(Sequence[Mapping[str, str]], error.details.get("failed"))):
            raise
        return {failure["path"]: failure["message"] for failure in failed}
    return {}


def _reviewed(
    context: Context, step: Step, told: Explanation, errors: Mapping[str, str]
) -> Reviewed:
    outcome: Outcome = "failed" if step.path in errors else "skipped"
    change = None
    if new := context.store.acquire(step.path):
        made = new.manifest.provenance
        outcome = "reused" if made.reused else made.method
        change = compared(path_at(told.nearest) if told.nearest else None, new)
    why, error = in_brief(told.causes, step.name), errors.get(step.path, "")
    return Reviewed(step.name, step.derivation.version, outcome, why, told.causes, change, error)


def _removed(path: StorePath) -> Reviewed:
    version = path.manifest.derivation.version
    return Reviewed(path.name, version, "removed", change=compared(path, None))
