"""Find a PyPI project's releases for one platform: the file that pip would take, and metadata."""

import contextlib
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import IO, NamedTuple

import msgspec
from packaging import tags
from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import (
    BuildTag,
    InvalidSdistFilename,
    InvalidWheelFilename,
    parse_sdist_filename,
    parse_wheel_filename,
)
from packaging.version import InvalidVersion, Version

from derivations.addresses import Secret
from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name
from store.context import Context
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.range_requests import open_ranges
from store.registries.pypi.sdist_metadata import Sdist
from store.registries.pypi.simple_index import ListedFile, admits_python, project_files

_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class PypiRelease(NamedTuple):
    name: str
    version: Version
    file: ListedFile
    # It is a source distribution, and its authors give wheels for other platforms.
    lacks_wheel: bool = False


class Metadata(NamedTuple):
    """A PyPI release's requirements and licence. If pip would skip it, `unusable` says why."""

    requires: tuple[Requirement, ...] = ()
    extras: frozenset[str] = frozenset()
    license: str = ""
    unusable: str = ""
    build_requires: tuple[Requirement, ...] = ()


class PypiReleases:
    """Reads PyPI projects' releases and metadata, each only once. Threads may share it."""

    def __init__(
        self, context: Context, platform: Platform, hashes: Mapping[str, set[str]]
    ) -> None:
        """`hashes` has allowed SHA-256s by project. A release's file with one is preferred."""
        self._context, self._hashes = context, hashes
        # The name and digest of each file of a project, with "" where the index gives none.
        self._listed: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._platform = platform
        self._ranks = {tag: rank for rank, tag in enumerate(_tags(platform))}
        self.of = cache(self._read_page)
        self.metadata = cache(self._read_metadata)
        self._sha256 = cache(self._find_sha256)

    def pin(self, release: PypiRelease) -> Pin:
        file, license = release.file.name, self.metadata(release).license
        return Pin(release.name, str(release.version), file, self._sha256(release), 0, license)

    def lists(self, pin: Pin) -> bool:
        """Return whether a Python index still offers the file that was locked as `pin`."""
        self.of(pin.name)
        return bool(self._listed[pin.name] & {(pin.file, pin.sha256.lower()), (pin.file, "")})

    def _read_page(self, name: str) -> dict[Version, PypiRelease]:
        found: list[tuple[tuple[bool, bool, int, BuildTag, int], PypiRelease]] = []
        with_wheels = set()
        for file in project_files(self._context, name):
            self._listed[name].add((file.name, digest := file.sha256))
            try:
                project, version, build, ranks = self._parsed(file.name)
            except (InvalidWheelFilename, InvalidSdistFilename, InvalidVersion):
                continue
            if project == name and file.is_wheel:
                with_wheels.add(version)
            if project == name and ranks and admits_python(file.requires_python, self._platform):
                is_allowed = not digest or digest in self._hashes.get(name, [digest])
                order = is_allowed, not file.is_yanked, -min(ranks), build, -len(found)
                found.append((order, PypiRelease(name, version, file)))
        # The best comes last. Of equal files, the first index's wins.
        return {
            r.version: r._replace(lacks_wheel=r.version in with_wheels and not r.file.is_wheel)
            for _, r in sorted(found, key=lambda pair: pair[0])
        }

    def _parsed(self, file: str) -> tuple[str, Version, BuildTag, list[int]]:
        """Return the project, version, build tag and tag ranks in a wheel's or sdist's name.

        Only tags that suit the platform are ranked, and a lower rank is better.
        """
        if not file.endswith(".whl"):
            name, version = parse_sdist_filename(re.sub(r"\.(tgz|tar\.(bz2|xz))$", ".tar.gz", file))
            return name, version, (), [len(self._ranks)]
        name, version, build, supported = parse_wheel_filename(file)
        return name, version, build, [self._ranks[tag] for tag in supported if tag in self._ranks]

    def _read_metadata(self, release: PypiRelease) -> Metadata:
        if release.file.is_wheel:
            fields, _ = parse_email(self._metadata_text(release))
            texts, build_texts = fields.get("requires_dist", []), []
        else:
            sdist = Sdist(self._file(release))
            fields, _ = parse_email(sdist.read_text("PKG-INFO") or "")
            texts, build_texts = sdist.run_requires, sdist.build_requires
        try:
            requires, tools = tuple(map(Requirement, texts)), tuple(map(Requirement, build_texts))
            named = project_name(fields.get("name", "")), Version(fields.get("version", ""))
        except (InvalidRequirement, InvalidVersion):
            return Metadata(unusable="its metadata is not valid")
        if named != (release.name, release.version):
            return Metadata(unusable="its metadata gives another name or version")
        if not admits_python(bounds := fields.get("requires_python"), self._platform):
            return Metadata(unusable=f"it needs Python {bounds}")
        stated = fields.get("license_expression") or fields.get("license") or ""
        license = stated if len(stated) < 80 and "\n" not in stated else ""
        in_markers = re.findall(r'extra == "([^"]+)"', " ".join(str(r.marker) for r in requires))
        extras = frozenset(map(project_name, (*fields.get("provides_extra", ()), *in_markers)))
        return Metadata(requires, extras, license, build_requires=tools)

    def _metadata_text(self, release: PypiRelease) -> bytes:
        url = release.file.address
        beside = msgspec.structs.replace(url, path=Secret(f"{url.path.reveal()}.metadata"))
        # Some mirrors serve this file without saying so, and a wheel can be a gigabyte.
        with contextlib.suppress(UnavailableError):
            if re.search(rb"(?im)^Name:", text := downloads_for(self._context).read(beside)):
                return text
        # With no digest in the index, the file must be downloaded anyway to learn its digest.
        if release.file.sha256:
            with contextlib.suppress(UnavailableError, zipfile.BadZipFile):
                if remote := open_ranges(self._context, url, release.file.sha256):
                    return _metadata_in(remote)
        with contextlib.suppress(zipfile.BadZipFile):
            return _metadata_in(self._file(release))
        return b""

    def _file(self, release: PypiRelease) -> str:
        label, hint = release.file.name, "exclude that version under [import] prefer"
        urls = [release.file.address]
        return downloads_for(self._context).get(self._sha256(release), urls, label, hint)

    def _find_sha256(self, release: PypiRelease) -> str:
        downloads = downloads_for(self._context)
        return release.file.sha256 or downloads.get_new([release.file.address], release.file.name)


def _metadata_in(file: str | IO[bytes]) -> bytes:
    with zipfile.ZipFile(file) as wheel:
        for name in wheel.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return wheel.read(name)
    return b""


def _tags(platform: Platform) -> list[tags.Tag]:
    """Return the wheel tags that the platform supports, with the best first as pip ranks them."""
    version = tuple(map(int, platform.python.split(".")))
    systems = ["linux"]
    for minor in range(int(platform.glibc.split(".")[1]), 4, -1):
        systems += filter(None, (f"manylinux_2_{minor}", _OLD_TAGS.get(minor)))
    systems = [f"{system}_{platform.processor}" for system in systems]
    abi = f"cp{version[0]}{version[1]}"
    return [
        *tags.cpython_tags(version, [abi], systems),
        *tags.compatible_tags(version, abi, systems),
    ]
