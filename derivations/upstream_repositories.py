"""Read `imports/upstreams.toml`, which says by what repository advisories know a package."""

import fnmatch
import os
import re
from collections.abc import Sequence

from derivations.recipes.read_toml_files import convert, dashed, error_at, read_toml
from derivations.recipes.recipe import Section, Text

FILE = "imports/upstreams.toml"


class Upstream(Section, frozen=True):
    """One upstream project. Its key in the file is also the name of a package."""

    # Each address that it has had. None means that its packages hold no code of their own.
    repositories: tuple[Text, ...]
    # Patterns for the other names that registries and recipes give it.
    packages: tuple[Text, ...] = ()
    # Its libraries, and a regular expression whose one group finds the version in their bytes.
    libraries: tuple[Text, ...] = ()
    version_text: Text = ""


class Upstreams(Section, frozen=True):
    upstream: dict[Text, Upstream] = {}
    # For each suite of a registry, the ecosystems that describe it, the best first.
    suites: dict[Text, tuple[Text, ...]] = {}

    def of_package(self, name: str) -> Upstream | None:
        named = (
            project
            for project in self.upstream.values()
            if any(fnmatch.fnmatchcase(name, pattern) for pattern in project.packages)
        )
        return self.upstream.get(name) or next(named, None)


def read_upstreams(directories: Sequence[str]) -> Upstreams:
    """Merge the files of these recipe directories. An entry of an earlier one wins."""
    merged = Upstreams()
    for file in filter(os.path.isfile, (f"{directory}/{FILE}" for directory in directories)):
        found = convert(dashed(read_toml(file), file), Upstreams, [file])
        for name, project in found.upstream.items():
            if project.libraries and not _has_one_group(project.version_text):
                problem = f"version-text of {name} is no regular expression with one group"
                raise error_at([file], "version-text", problem, "put ( ) around the version")
            merged.upstream.setdefault(name, project)
        for suite, ecosystems in found.suites.items():
            merged.suites.setdefault(suite, ecosystems)
    return merged


def _has_one_group(pattern: str) -> bool:
    try:
        return re.compile(pattern.encode()).groups == 1
    except re.error:
        return False
