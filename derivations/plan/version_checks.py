"""Refuse, before any build, closures that mix versions, or names that share their variables."""

from collections.abc import Iterator, Sequence

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.recipe import variable_name

_Members = dict[tuple[str, str], Step]


def check_alignment(steps: Sequence[Step]) -> None:
    """Raise InputError if a build would see two versions of a name or of a family.

    Two packages whose names give one `$NAME_ROOT` count as two versions of that variable.
    """
    versions: dict[tuple[str, str], set[str]] = {}
    for step in steps:
        for key in _keys(step):
            versions.setdefault(key, set()).add(_version(step, key[0]))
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
    yield "variable", variable_name(step.name)
    if step.recipe.family:
        yield "family", step.recipe.family


def _version(step: Step, kind: str) -> str:
    if kind == "variable":
        return step.name
    return (kind == "family" and step.recipe.family_version) or step.derivation.version


def _label(step: Step, kind: str) -> str:
    own, meant = step.derivation.version, _version(step, kind)
    return f"{step.name} {own}" + f" (meant for {meant})" * (meant != own)


def _join(user: Step, groups: list[_Members]) -> _Members:
    joined: _Members = {}
    for group in groups:
        for (kind, key), step in group.items():
            other = joined.setdefault((kind, key), step)
            if _version(other, kind) != _version(step, kind):
                if kind == "variable":
                    raise InputError(
                        "variable-clash",
                        f"{user.recipe_path}: {user.name} would hold both {other.name} and "
                        f"{step.name}, and ${key}_ROOT can name only one of them",
                        "rename one of the two recipes",
                    )
                raise InputError(
                    "version-mix",
                    f"{user.recipe_path}: {user.name} would mix {_label(other, kind)} "
                    f"with {_label(step, kind)}",
                    f"the parts of {key} must share one version; ask for it as NAME@VERSION. "
                    "If the mix is meant, give one recipe the other's version as family-version"
                    if kind == "family"
                    else f"ask for one version as {key}@VERSION, or --set {key}.version=VERSION",
                )
    return joined
