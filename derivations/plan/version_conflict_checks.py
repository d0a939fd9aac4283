"""Check that packages which share a prefix, in a build or at run time, agree on versions.

A prefix holds one platform, one version of each name and one version of each family. It also
holds only one name for each variable: `a-b` and `a_b` would both set `$A_B_ROOT`.

Planning applies the rule to recipes, and views apply it to store paths. There the id counts as
part of the version, as two builds of one version cannot share a prefix either.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.recipe import Recipe, variable_name

_Node = TypeVar("_Node", bound=Hashable)
Kind = Literal["platform", "name", "variable", "family"]


class Member(NamedTuple):
    """The name, version, platform and family of one package in a prefix."""

    name: str
    version: str
    platform: str = ""
    family: str = ""
    family_version: str = ""


class Mix(NamedTuple):
    """Two packages that cannot share a prefix.

    `subject` is the name, variable or family at issue.
    """

    kind: Kind
    subject: str
    first: Member
    second: Member

    def error(self, holder: str, hint: str = "") -> InputError:
        """Return the error that `holder`, such as a build, would contain both conflicting packages.

        `hint` replaces the usual advice.
        """
        if self.kind == "variable":
            problem = f"{holder} would hold both {self.first.name} and {self.second.name}"
            problem += f", and ${self.subject}_ROOT can name only one of them"
            return InputError("variable-clash", problem, "rename one of the two recipes")
        if self.kind == "family":
            hint = f"the parts of {self.subject} must share one version; ask for it as NAME@VERSION"
            hint += ". If the mix is meant, give one recipe the other's version as family-version"
        name = self.subject
        return InputError(
            "version-mix",
            f"{holder} would mix {self._label(self.first)} with {self._label(self.second)}",
            hint or f"ask for one version as {name}@VERSION, or --set {name}.version=VERSION",
        )

    def _label(self, member: Member) -> str:
        label = f"{member.name} {member.version}"
        if self.kind == "platform":
            return f"{label} for {member.platform}"
        if self.kind == "family" and member.family_version != member.version:
            return f"{label} (meant for {member.family_version})"
        return label


def recipe_member(recipe: Recipe) -> Member:
    family_version = recipe.family_version or recipe.version
    return Member(recipe.name, recipe.version, "", recipe.family, family_version)


def path_member(path: str) -> Member:
    """Return the name, version and platform of a store path that is relative to its root."""
    above, version_and_id = posixpath.split(path)
    return Member(posixpath.basename(above), version_and_id, path.partition("/")[0])


def mixes(members: Iterable[Member]) -> Iterator[Mix]:
    """Yield each conflict, such as two versions of one name, among packages for one prefix."""
    first: dict[tuple[Kind, str], tuple[str, Member]] = {}
    for member in members:
        for key, value in _claims(member).items():
            agreed, other = first.setdefault(key, (value, member))
            if value != agreed:
                yield Mix(*key, other, member)


def contested_dependencies(
    members: Mapping[_Node, Member],
    needs: Callable[[_Node], Iterable[_Node]],
    needs_at_run_time: Callable[[_Node], Iterable[_Node]],
) -> Iterator[tuple[_Node, list[Member]]]:
    """Yield each package of a graph, with those of its dependencies that may conflict in version.

    `members` has the whole graph, dependencies first. Only the packages that disagree with some
    other one are followed. There are few of those, which keeps planning linear.
    """
    disputed = {(mix.kind, mix.subject) for mix in mixes(members.values())}
    if not disputed:
        return
    at_run_time: dict[_Node, dict[Member, None]] = defaultdict(dict)
    for node, member in members.items():
        yield node, list({seen: None for needed in needs(node) for seen in at_run_time[needed]})
        if not disputed.isdisjoint(_claims(member)):
            at_run_time[node][member] = None
        for needed in needs_at_run_time(node):
            at_run_time[node] |= at_run_time[needed]


def check_mixes(steps: Sequence[Step]) -> None:
    """Raise InputError if a build would see conflicting versions.

    `steps` are dependencies first.
    """
    members = {step: recipe_member(step.recipe) for step in steps}
    for step, seen in contested_dependencies(members, Step.needs, lambda step: step.needs("run")):
        for mix in mixes([members[step], *seen]):
            raise mix.error(f"{step.recipe_path}: {step.name}")


def _claims(member: Member) -> dict[tuple[Kind, str], str]:
    """Return what a package must agree on with the others in a prefix, such as its version."""
    claims: dict[tuple[Kind, str], str] = {
        ("platform", ""): member.platform,
        ("name", member.name): member.version,
        ("variable", variable_name(member.name)): member.name,
    }
    if member.family:
        claims["family", member.family] = member.family_version
    return claims
