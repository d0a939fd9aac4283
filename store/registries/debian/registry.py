"""Implement the `Registry` interface for Debian's archive."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from functools import cmp_to_key
from typing import Any
from urllib.parse import quote

from derivations.derivation import Step
from derivations.plan.hashed_inputs import ARCHIVE_SUFFIXES
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.recipe import Environment
from derivations.url_parsing import Address
from store.base.disk import read_head
from store.context import Context
from store.objects.file_digest_cache import ScannedFiles
from store.registries.debian.apt_settings import debian_archives
from store.registries.debian.archive_addresses import main_archives, security_archives
from store.registries.debian.versions_and_dependency_syntax import compare
from store.registries.interface import Registry, SourceFile
from store.registries.post_install_context import Installation, Unpacked
from store.registries.requested_indexes import Demand, Places, addresses_of
from store.registries.solver_types import Problem, Solution, UnsolvableError
from store.settings import Settings

# In Debian's machine-readable copyright files, the first line of this field names the licence.
_DEBIAN_LICENSE = re.compile(rb"^License:[ \t]*(\S[^\n]*)", re.MULTILINE)
# An older one can only be seen to refer to the licence's text.
_COMMON_LICENSE = re.compile(rb"/usr/share/common-licenses/([\w.+-]*\w)")
_SECURITY_POOL = "pool/updates/"


class Debian(Registry):
    url_type = "deb"
    url_namespace = "debian"
    ecosystem = "Debian"

    def default_places(self, settings: Settings) -> tuple[Places, list[Demand]]:
        return Places(addresses_of(debian_archives(), "apt's settings")), []

    def file_addresses(
        self, context: Context, package: str, file: str, by_digest: bool = True, index: str = ""
    ) -> Iterator[Address]:
        addresses, name = self.places(context.settings, by_digest).urls, quote(file, safe="/+~")
        if name.startswith(_SECURITY_POOL):
            yield from (base / name for base in security_archives(addresses))
        # The next point release moves a security update into the main archive.
        yield from (
            base / name.replace(_SECURITY_POOL, "pool/") for base in main_archives(addresses)
        )

    def hint_if_gone(self) -> str:
        return (
            "Debian deletes superseded files, so add a snapshot of its archive under "
            "[registries] debian in the settings"
        )

    def solve(self, context: Context, problem: Problem) -> Solution:
        from store.registries.debian.solve import solve_debian

        return solve_debian(context, problem)

    def exact_spec(self, context: Context, platform: Platform, pin: Pin, version: str) -> str:
        """Name the suite that has the version. Raises UnsolvableError if none has."""
        from store.registries.debian.signed_indexes import read_suites

        index, _ = read_suites(context, platform.debian_suites, platform.cpu.short_name)
        for package in (listed := index.versions(pin.name)):
            if package.version == version:
                return f"{pin.name}/{package.suite}"
        known = ", ".join(dict.fromkeys(package.version for package in listed)) or "none"
        raise UnsolvableError(f"no suite has {pin.name} {version}; its versions are: {known}")

    def newest_versions(
        self, context: Context, platform: Platform, pins: Sequence[Pin]
    ) -> dict[str, str]:
        """Look in the first suite that has the package at the pin's version or a later one."""
        from store.registries.debian.signed_indexes import read_suites

        index, expired = read_suites(context, platform.debian_suites, platform.cpu.short_name)
        for one in expired:
            context.reporter.warn(f"{one.text}, so there may be newer releases than it lists")
        found = {}
        for pin in pins:
            versions = (package.version for package in index.versions(pin.name))
            newest = next((v for v in versions if compare(v, pin.version) >= 0), pin.version)
            if newest != pin.version:
                found[pin.name] = newest
        return found

    def likely_python_project(self, pin: Pin) -> str:
        return pin.name.removeprefix("python3-") if pin.name.startswith("python3-") else ""

    def unpack(
        self, file: str, directory: str, label: str, platform: Platform, scanned: ScannedFiles
    ) -> Unpacked:
        from store.registries.debian.unpack import unpack_debian

        return unpack_debian(file, directory, label, platform, scanned)

    def finish(self, installation: Installation) -> Environment:
        from store.registries.debian.post_install import finish_debian

        return finish_debian(installation)

    def file_qualifiers(self, steps: Sequence[Step]) -> dict[str, dict[str, str]]:
        found = {}
        for step in steps:
            assert step.recipe.imports
            platform = step.derivation.platform
            sources = self.rules.source_packages(step.recipe.imports, step.pins, platform)
            for pin in step.pins:
                arch = pin.file.removesuffix(".deb").rpartition("_")[2]
                found[pin.file] = {"arch": arch, "distro": sources[pin.name].suite}
        return found

    def version_order(self, version: str) -> Any:
        return cmp_to_key(compare)(version)

    def licenses(self, directory: str, platform: Platform, package: str) -> list[str]:
        with contextlib.suppress(OSError):
            text = read_head(f"{directory}/share/doc/{package}/copyright", 4 << 20)
            named = _DEBIAN_LICENSE.findall(text) or _COMMON_LICENSE.findall(text)
            return sorted({name.decode(errors="replace").strip() for name in named})
        return []

    def source_identity(
        self, file_name: str, package: str
    ) -> tuple[str, str | None, dict[str, str]]:
        name, _, rest = file_name.partition("_")
        version, _, arch = re.sub(r"\.(orig|debian|tar|diff|dsc|deb)\b.*", "", rest).partition("_")
        return name, version or None, {"arch": arch or "source", "file_name": file_name}

    def find_source(
        self, context: Context, text: str, version: str, platform: Platform
    ) -> SourceFile | None:
        if text.startswith("pool/") and text.lower().endswith(ARCHIVE_SUFFIXES):
            return self.fetch_new_source(context, text, version)
        return None


REGISTRY = Debian("debian")
