"""Check that Python packages still fit each other after some of them got other versions.

The solver cannot tell: it takes what the packages that stay need for granted.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from packaging.requirements import Requirement
from packaging.version import Version

from derivations.graph_walk import nearest_first
from derivations.recipes.lockfile import Pin
from derivations.recipes.python_names_and_markers import applies, project_name
from derivations.recipes.registries.pypi import is_sdist
from store.context import Context, map_threads
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS
from store.registries.installed_python_packages import held_distributions
from store.registries.pypi.choose_release_files import PypiReleases
from store.registries.pypi.requirements import parse_requirement, plain
from store.registries.solver_types import Imported, Problem

# A package's name and one of its extras, or "" for the package alone.
_Part = tuple[str, str]


def unmet_needs(
    context: Context, problem: Problem, imports: Imported, new: Mapping[str, Pin]
) -> list[str]:
    """Return a line for each need of a pin of `imports` that fails once `new` take their places."""
    members = [(table, new.get(pin.name, pin)) for table, pins in imports for pin in pins]
    pins = {pin.name: pin for _, pin in members}
    releases = PypiReleases(context, msgspec.structs.replace(problem, preferred=pins), {})
    distinct = list({(pin.name, pin.file): pin for _, pin in members}.values())
    for pin in distinct:
        # A release that is assumed stands for its whole project, and so for one version only.
        if sum(other.name == pin.name for other in distinct) == 1 and not is_sdist(pin):
            releases.assume(pin)
    read = map_threads(
        context, lambda pin: _requirements(context, releases, pin), distinct, PARALLEL_DOWNLOADS
    )
    stated = {(pin.name, pin.file): found for pin, found in zip(distinct, read, strict=True)}

    def needs(part: _Part) -> Iterator[tuple[Pin, Requirement]]:
        for table, pin in members:
            if pin.name == part[0]:
                omitted = set(map(project_name, table.omit))
                for wanted in stated[pin.name, pin.file]:
                    is_taken = project_name(wanted.name) not in omitted
                    if is_taken and applies(wanted, problem.platform, [part[1]]):
                        yield pin, wanted

    asked = (parse_requirement(text) for table, _ in imports for text in table.packages)
    starts = [(name, "") for name in pins]
    starts += _extras(wanted for wanted in asked if applies(wanted, problem.platform))
    parts = nearest_first(starts, lambda part: _extras(wanted for _, wanted in needs(part)))
    held, lines = held_distributions(context, problem), set()
    for pin, wanted in (need for part in parts for need in needs(part)):
        name, said = project_name(wanted.name), f"{pin.name} {pin.version} needs {plain(wanted)}"
        if other := pins.get(name):
            has_moved = name in new or pin.name in new
            if has_moved and not wanted.specifier.contains(other.version, prereleases=True):
                lines.add(f"{said}, and would get {other.version}")
        elif pin.name in new and name not in held:
            lines.add(f"{said}, which the stack does not have")
    return sorted(lines)


def _requirements(context: Context, releases: PypiReleases, pin: Pin) -> tuple[Requirement, ...]:
    release = releases.of(pin.name, for_build=not is_sdist(pin)).get(Version(pin.version))
    found = releases.metadata(release) if release else None
    if found and not found.unusable:
        return found.requires
    cause = found.unusable if found else "its index no longer has it"
    context.reporter.warn(f"what {pin.name} {pin.version} needs is not checked, as {cause}")
    return ()


def _extras(requirements: Iterable[Requirement]) -> Iterator[_Part]:
    for wanted in requirements:
        yield from ((project_name(wanted.name), project_name(extra)) for extra in wanted.extras)
