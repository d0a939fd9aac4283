"""Parse, write and correct requirements on Python packages."""

from collections.abc import Iterable, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from derivations.recipes.python_names_and_markers import project_name
from store.registries.solver_types import UnsolvableError


def parse_requirement(text: str) -> Requirement:
    try:
        return Requirement(text.strip())
    except InvalidRequirement:
        hint = 'write one requirement as pip takes it, such as "rich>=14" or "rich==14.1.0"'
        raise UnsolvableError(f"{text!r} is not a requirement", hint=hint) from None


def plain(requirement: Requirement) -> str:
    """Return the requirement without its marker or address."""
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}{requirement.specifier}"


def corrected(
    stated: Iterable[Requirement], texts: Sequence[str], omit: Sequence[str] = ()
) -> tuple[Requirement, ...]:
    """Return `stated` with `texts` in place of those on the same packages, and less `omit`."""
    new = list(map(parse_requirement, texts))
    gone = set(map(project_name, (*omit, *(wanted.name for wanted in new))))
    return (*(wanted for wanted in stated if project_name(wanted.name) not in gone), *new)
