"""Check that a Python package which was just built finds what it needs at run time."""

from collections.abc import Iterator, Sequence
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import InvalidVersion, Version

from derivations.derivation import Step
from derivations.plan.already_installed_packages import python_projects_of
from derivations.recipes.project_pin_tables import GROUP
from derivations.recipes.python_names_and_markers import applies, project_name
from store.errors import StoreError
from store.objects.store_path import StorePath


def require_requirements(step: Step, out: str, closure: Sequence[StorePath]) -> None:
    """Raise StoreError if a Python package in `out` needs one that `closure` does not have."""
    platform = step.derivation.platform

    def installed(prefix: str) -> Iterator[tuple[str, metadata.Distribution]]:
        found = metadata.distributions(path=[f"{prefix}/{d}" for d in platform.python_dirs])
        named = ((package.metadata.json.get("name"), package) for package in found)
        return ((project_name(str(name)), package) for name, package in named if name)

    if not (own := dict(installed(out))):
        return
    held = {name: package for path in closure for name, package in installed(path.location)} | own
    ignored = set(map(project_name, step.recipe.check.ignore_requirements))
    ignored |= {name for _, name in python_projects_of(step.recipe)}
    problems = []
    for name, package in own.items():
        for wanted in _requirements(package):
            if (other := project_name(wanted.name)) in ignored or not applies(wanted, platform):
                continue
            need = f"{name} needs {wanted.name}{wanted.specifier} at run time"
            if other not in held:
                problems.append(f"{need}, and its requires do not hold it")
            elif not _admits(wanted, held[other].version):
                problems.append(f"{need}, but its requires hold {held[other].version}")
    if problems:
        key = "[import] packages" if step.name != _file_name(step) else "requires"
        hint = f"add it to {key}; if it works without, list it under [check] ignore-requirements"
        if step.derivation.group == GROUP:
            hint = "add it to the pin's dependencies, or to its omit; then run `store lock`"
        said = "\n  ".join(problems)
        raise StoreError("missing-requirement", f"{step.recipe_path}: {said}", hint)


def _file_name(step: Step) -> str:
    """Return the name of the recipe file that defines `step`, or that imports it as an sdist."""
    return step.recipe_path.removesuffix("/recipe.toml").removesuffix(".toml").rpartition("/")[2]


def _requirements(package: metadata.Distribution) -> Iterator[Requirement]:
    for text in package.requires or ():
        try:
            yield Requirement(text)
        except InvalidRequirement:
            continue


def _admits(wanted: Requirement, version: str | None) -> bool:
    try:
        return wanted.specifier.contains(Version(version or ""), prereleases=True)
    except InvalidVersion:
        return True
