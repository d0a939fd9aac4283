"""List all that is wrong among requirements for exact versions. uv stops at the first conflict."""

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from derivations.recipes.python_names_and_markers import project_name
from store.context import Context, map_threads
from store.registries.download_build_inputs import PARALLEL_DOWNLOADS
from store.registries.pypi.offered_versions import OfferedVersions
from store.registries.pypi.requirements import plain


def exact_pin_conflicts(
    context: Context, index: OfferedVersions, wanted: Sequence[Requirement]
) -> list[str]:
    """Return a line for each exact pin that no index has, or whose need another one refuses."""
    exact = [
        asked
        for asked in wanted
        if project_name(asked.name) not in index.held
        and any(re.fullmatch("===?[^*]+", str(bound)) for bound in asked.specifier)
    ]

    def version_of(asked: Requirement) -> Version | None:
        return max(asked.specifier.filter(index.of(project_name(asked.name))), default=None)

    found = zip(exact, map_threads(context, version_of, exact, PARALLEL_DOWNLOADS), strict=True)
    pinned = {asked: version for asked, version in found if version}
    versions = {project_name(asked.name): version for asked, version in pinned.items()}
    lines = map_threads(
        context,
        lambda asked: list(_refused_needs(index, asked, versions)),
        list(pinned),
        PARALLEL_DOWNLOADS,
    )
    absent = [
        _why_absent(index, asked)
        for asked in exact
        if asked not in pinned
        if not any(asked.specifier.filter(index.releases.of(project_name(asked.name), True)))
    ]
    return sorted({*absent, *(line for of_pin in lines for line in of_pin)})


def _why_absent(index: OfferedVersions, asked: Requirement) -> str:
    name = project_name(asked.name)
    if index.has_own_source(name):
        return f"the source of {plain(asked)} has the version {max(index.releases.of(name))}"
    if not (listed := index.releases.listed_versions(name)):
        return f"no index has a wheel or a source of any package named {name}"
    if not any(asked.specifier.filter(listed)):
        return f"no index has the version {plain(asked)}; the newest is {max(listed)}"
    return f"no index has a file of {plain(asked)} for this platform"


def _refused_needs(
    index: OfferedVersions, asked: Requirement, versions: Mapping[str, Version]
) -> Iterator[str]:
    name = project_name(asked.name)
    for need in index.taken(index.metadata_of(name, versions[name]).requires, asked.extras):
        other = versions.get(project_name(need.name))
        if other and not need.specifier.contains(other, prereleases=True):
            yield f"{name} {versions[name]} needs {plain(need)}, which is pinned at {other}"
