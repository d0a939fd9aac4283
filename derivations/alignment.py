"""Refuse, before any build, closures that mix versions."""

from collections.abc import Iterator, Sequence

from derivations.derivation import Step, closure
from derivations.errors import InputError

_Members = dict[tuple[str, str], Step]


def check_alignment(roots: Sequence[Step]) -> None:
    """Raise InputError if a build would see two versions of a name or of a family."""
    steps = closure(roots)
    versions: dict[tuple[str, str], set[str]] = {}
    for step in steps:
        for key in _keys(step):
            versions.setdefault(key, set()).add(step.derivation.version)
    # Following only the contested names keeps planning linear.
    contested = {key for key, found in versions.items() if len(found) > 1}
    if not contested:
        return
    at_run_time: dict[Step, _Members] = {}
    for step in steps:
        own = {key: step for key in _keys(step) if key in contested}
        _join(step, [own, *(at_run_time[d] for d in step.needs())])
        at_run_time[step] = _join(step, [own, *(at_run_time[d] for d in step.needs("run"))])


def _keys(step: Step) -> Iterator[tuple[str, str]]:
    yield "name", step.name
    if step.recipe.family:
        yield "family", step.recipe.family


def _join(user: Step, groups: list[_Members]) -> _Members:
    joined: _Members = {}
    for group in groups:
        for (kind, key), step in group.items():
            other = joined.setdefault((kind, key), step)
            if other.derivation.version != step.derivation.version:
                raise InputError(
                    "version-mix",
                    f"{user.recipe_path}: {user.name} would mix {other.name} "
                    f"{other.derivation.version} with {step.name} {step.derivation.version}",
                    f"the parts of {key} must share one version; ask for it as NAME@VERSION"
                    if kind == "family"
                    else f"ask for one version as {key}@VERSION, or --set {key}.version=VERSION",
                )
    return joined
