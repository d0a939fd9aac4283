"""Implement the `Registry` interface for PyPI, and any other index of Python packages."""

import contextlib
import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from email.parser import HeaderParser
from functools import partial
from typing import Any

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.plan.hashed_inputs import ARCHIVE_SUFFIXES
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import DEFAULT_PLATFORM, Platform
from derivations.recipes.python_names_and_markers import project_name
from derivations.url_parsing import Address
from store.base.disk import read_head
from store.context import Context, map_threads
from store.objects.file_digest_cache import ScannedFiles
from store.registries.interface import Registry, SourceFile
from store.registries.post_install_context import Unpacked
from store.registries.pypi.indexes import configured_indexes, index_remedy
from store.registries.requested_indexes import Demand, Places
from store.registries.solver_types import Imported, Problem, Solution
from store.settings import Settings


class Pypi(Registry):
    url_type = "pypi"
    ecosystem = "PyPI"
    named_in = "indexes"

    def default_places(self, settings: Settings) -> tuple[Places, list[Demand]]:
        return configured_indexes(settings)

    def remedy(self, demand: Demand, demands: Sequence[Demand], places: Places) -> str:
        return index_remedy(demand, demands, places)

    def file_addresses(
        self, context: Context, package: str, file: str, by_digest: bool = True, index: str = ""
    ) -> Iterator[Address]:
        from store.registries.pypi.simple_index import project_files

        for listed in project_files(context, package, by_digest, index):
            if listed.name == file:
                yield listed.address

    def solve(self, context: Context, problem: Problem) -> Solution:
        from store.registries.pypi.solve import solve_pypi

        return solve_pypi(context, problem)

    def unmet_needs(
        self, context: Context, problem: Problem, imports: Imported, new: Mapping[str, Pin]
    ) -> list[str]:
        from store.registries.pypi.unmet_requirements import unmet_needs

        return unmet_needs(context, problem, imports, new)

    def with_libraries(self, context: Context, pin: Pin, platform: Platform) -> Pin:
        from store.registries.pypi.wheel_libraries import with_libraries

        return with_libraries(context, pin, platform)

    def elf_files(self, context: Context, pin: Pin, platform: Platform) -> Iterator[str]:
        from store.registries.pypi.wheel_libraries import elf_files

        return elf_files(context, pin, platform)

    def bounds_on(self, context: Context, pin: Pin, platform: Platform, package: str) -> str:
        from store.registries.pypi.wheel_libraries import bounds_on

        return bounds_on(context, pin, platform, package)

    def newest_versions(
        self, context: Context, platform: Platform, pins: Sequence[Pin]
    ) -> dict[str, str]:
        from store.registries.pypi.newest_release import newer_release

        found = map_threads(context, partial(newer_release, context, platform), pins)
        return {pin.name: version for pin, version in zip(pins, found, strict=True) if version}

    def unpack(
        self, file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles
    ) -> Unpacked:
        from store.registries.pypi.unpack import unpack_wheel

        return unpack_wheel(file, directory, label, platform, scanned)

    def file_qualifiers(self, steps: Sequence[Step]) -> dict[str, dict[str, str]]:
        return {pin.file: {"file_name": pin.file} for step in steps for pin in step.pins}

    def version_order(self, version: str) -> Any:
        from packaging.version import Version

        # A build such as 2.11.0+cpu has the faults of its release.
        return Version(Version(version).public)

    def licenses(self, directory: str, platform: Platform, package: str) -> list[str]:
        site_packages = f"{directory}/{platform.site_packages}"
        for info in glob.glob("*.dist-info", root_dir=site_packages):
            if project_name(info.partition("-")[0]) == project_name(package):
                with contextlib.suppress(OSError):
                    return _licenses_in(read_head(f"{site_packages}/{info}/METADATA", 4 << 20))
        return []

    def source_identity(
        self, file_name: str, package: str
    ) -> tuple[str, str | None, dict[str, str]]:
        version = re.search(r"-([0-9][^-]*?)(\.tar\.\w+|\.\w+|-.*\.whl)$", file_name)
        return package, version[1] if version else None, {"file_name": file_name}

    def find_source(
        self, context: Context, text: str, version: str, platform: Platform
    ) -> SourceFile | None:
        from packaging.requirements import Requirement

        from store.registries.pypi.newest_release import fetch_sdist

        try:
            wanted = Requirement(text.replace("@", "=="))
            wanted.specifier &= f"=={version}" if version else ""
        except ValueError:
            return None
        if wanted.extras or wanted.marker or text.lower().endswith((*ARCHIVE_SUFFIXES, ".whl")):
            return None
        return fetch_sdist(context, wanted.name, wanted.specifier, platform)

    def fetch_new_source(self, context: Context, text: str, version: str) -> SourceFile:
        """Download the source of `version`, by the file name that the index gives for it.

        The expected name `text` may be wrong, as its spelling changes between releases.
        """
        if text.endswith(".whl"):
            return super().fetch_new_source(context, text, version)
        project, platform = text.partition("/")[0], context.catalogue.platform(DEFAULT_PLATFORM)
        if found := self.find_source(context, project, version, platform):
            return found._replace(text=f"{project}/{found.text.partition('/')[2]}")
        problem = f"{version} is not a version that PyPI can have"
        raise InputError("bad-value", problem, "write it as PyPI shows it")


def _licenses_in(metadata: bytes) -> list[str]:
    fields = HeaderParser().parsestr(metadata.decode(errors="replace"))
    classes = (text for text in fields.get_all("Classifier", ()) if text.startswith("License ::"))
    named = fields.get_all("License-Expression") or [c.rpartition("::")[2].strip() for c in classes]
    # The old field may hold a licence's whole text.
    first = fields.get("License", "").strip().partition("\n")[0]
    return named or ([] if first in ("", "UNKNOWN") else [first])


REGISTRY = Pypi("pypi")
