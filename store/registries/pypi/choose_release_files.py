"""Find a PyPI project's releases for one platform: the file that pip would take, and metadata."""

import contextlib
import re
import zipfile
from collections.abc import Mapping
from functools import cache, lru_cache
from operator import itemgetter
from typing import NamedTuple

import msgspec
from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import (
    BuildTag,
    InvalidSdistFilename,
    InvalidWheelFilename,
    parse_sdist_filename,
    parse_wheel_filename,
)
from packaging.version import InvalidVersion, Version

from derivations.recipes.lockfile import Pin
from derivations.recipes.platforms import Platform
from derivations.recipes.python_names_and_markers import project_name
from derivations.url_parsing import Secret, split_address
from store.context import Context
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.range_requests import open_ranges
from store.registries.cached_lookups import read_note, write_note
from store.registries.interface import registry_named
from store.registries.pypi.git_url_and_path_pins import read_own_sources
from store.registries.pypi.requirements import corrected
from store.registries.pypi.sdist_metadata import Sdist, Stated, stated_in, wheel_metadata
from store.registries.pypi.simple_index import ListedFile, admits_python, project_files
from store.registries.solver_types import Problem, UnsolvableError

_OLD_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class PypiRelease(NamedTuple):
    name: str
    version: Version
    file: ListedFile
    # It is a source distribution, and its authors give wheels for other platforms.
    lacks_wheel: bool = False
    # It is a source distribution that is taken in place of this wheel.
    wheel: ListedFile | None = None


class Metadata(NamedTuple):
    """A PyPI release's requirements and licence. If pip would skip it, `unusable` says why."""

    requires: tuple[Requirement, ...] = ()
    extras: frozenset[str] = frozenset()
    license: str = ""
    unusable: str = ""
    build_requires: tuple[Requirement, ...] = ()


class PypiReleases:
    """Reads PyPI projects' releases and metadata, each only once. Threads may share it."""

    def __init__(self, context: Context, problem: Problem, hashes: Mapping[str, set[str]]) -> None:
        """`hashes` has allowed SHA-256s by project. A release's file with one is preferred."""
        self._context, self._hashes, self._choices = context, hashes, problem.choices
        self._platform = platform = problem.platform
        self._unfit = problem.unfit
        self._places = registry_named("pypi").places_key(context.settings)
        # Projects that are taken to have only this release, so that their pages are not read.
        self.assumed: dict[str, PypiRelease] = {}
        self._ranks = {tag: rank for rank, tag in enumerate(_tags(platform))}
        self._best_rank = cache(self._find_best_rank)
        self._files = cache(self._read_files)
        self._page = cache(self._read_page)
        self.metadata = cache(self._read_metadata)
        self._sha256 = cache(self._find_sha256)
        self._own = read_own_sources(context, problem)

    def of(self, name: str, for_build: bool = False) -> dict[Version, PypiRelease]:
        """Return the project's releases that suit the platform, the oldest first.

        What is only needed `for_build` of another comes as a wheel, whatever `no-binary` says.
        """
        if release := self.assumed.get(name) or self._own_release(name):
            return {release.version: release}
        return self._page(name, self._choices.wants_source(name) and not for_build)

    def pin(self, release: PypiRelease) -> Pin:
        """Return the lock file's entry for `release`, and keep what `assume` needs of it."""
        file, license = release.file, self.metadata(release).license
        if release.name not in self.assumed and release.name not in self._own:
            facts = str(release.version), file.is_yanked
            write_note(self._context, self._key("chosen", file), facts)
        version, index = str(release.version), self._choices.of(release.name).index
        return Pin(release.name, version, file.name, self._sha256(release), 0, license, index=index)

    def assume(self, pin: Pin) -> None:
        """Take the wheel `pin` for its project's only release, if these indexes gave it before."""
        file = ListedFile(pin.file, split_address(""), sha256=pin.sha256.lower())
        facts = read_note(self._context, self._key("chosen", file), tuple[str, bool])
        if facts and read_note(self._context, self._key("metadata", file), Stated):
            file = msgspec.structs.replace(file, is_yanked=facts[1])
            self.assumed[pin.name] = PypiRelease(pin.name, Version(facts[0]), file)

    def lists(self, pin: Pin) -> bool:
        """Return whether a Python index still offers the file that was locked as `pin`."""
        listed = {(file.name, file.sha256) for file in self._files(pin.name)}
        return bool(listed & {(pin.file, pin.sha256.lower()), (pin.file, "")})

    def listed_versions(self, name: str) -> set[Version]:
        """Return each version that the indexes have a wheel or a source of, for any platform."""
        parsed = (
            _parsed_wheel(file.name.rsplit("-", 3)[0])
            if file.is_wheel
            else _parsed_sdist(file.name)
            for file in self._files(name)
        )
        return {found[1] for found in parsed if found and found[0] == name}

    def pythons_with_wheels(self, name: str, bounds: SpecifierSet) -> list[str]:
        """Return the Pythons for which a release within `bounds` has a wheel for this system.

        Returns none if one of those wheels suits the platform's own Python.
        """
        systems, minors = {tag.platform for tag in self._ranks}, set[int]()
        for file in self._files(name):
            with contextlib.suppress(InvalidWheelFilename, InvalidVersion):
                _, version, _, supported = parse_wheel_filename(file.name)
                if version in bounds and not supported.isdisjoint(self._ranks):
                    return []
                for tag in supported:
                    minor = re.fullmatch(r"cp3(\d+)", tag.interpreter)
                    if minor and tag.platform in systems and version in bounds:
                        minors.add(int(minor[1]))
        return [f"3.{minor}" for minor in sorted(minors)]

    def _key(self, what: str, file: ListedFile) -> object:
        return what, self._places, self._platform, file.name, file.sha256

    def _own_release(self, name: str) -> PypiRelease | None:
        if not (own := self._own.get(name)):
            return None
        file = ListedFile(own.file, split_address(""), sha256=own.sha256)
        if file.is_wheel and self._rank_of(file) is None:
            hint = "give another wheel, or its source"
            raise UnsolvableError(f"{file.name} is no wheel for {self._platform.name}", hint=hint)
        try:
            return PypiRelease(name, Version(own.stated.version), file)
        except InvalidVersion:
            problem = f"the source of {name} has the version {own.stated.version!r}"
            raise UnsolvableError(problem, hint="write one there that pip would take") from None

    def _read_files(self, name: str) -> list[ListedFile]:
        return list(project_files(self._context, name, named=self._choices.of(name).index))

    def _read_page(self, name: str, from_source: bool) -> dict[Version, PypiRelease]:
        found: list[tuple[tuple[bool, bool, int, BuildTag, int], Version, ListedFile]] = []
        with_wheels = set()
        for file in self._files(name):
            # Most files share their stem with many others, and their tags too.
            if file.name.endswith(".whl"):
                parsed, rank = _parsed_wheel(file.name.rsplit("-", 3)[0]), self._rank_of(file)
                if parsed and parsed[0] == name:
                    with_wheels.add(parsed[1])
            else:
                parsed, rank = _parsed_sdist(file.name), len(self._ranks)
            if rank is None or not parsed or parsed[0] != name or file.name in self._unfit:
                continue
            if admits_python(file.requires_python, self._platform):
                is_allowed = not file.sha256 or file.sha256 in self._hashes.get(name, [file.sha256])
                order = is_allowed, not file.is_yanked, -rank, parsed[2], -len(found)
                found.append((order, parsed[1], file))
        # The best comes last. Of equal files, the first index's wins.
        found.sort(key=itemgetter(0))
        wheels = {version: file for _, version, file in found if file.is_wheel and from_source}
        best = {v: (v, file) for _, v, file in found if not (file.is_wheel and from_source)}
        unexpected = set() if from_source else with_wheels
        return {
            v: PypiRelease(name, v, file, v in unexpected and not file.is_wheel, wheels.get(v))
            for v, file in sorted(best.values(), key=itemgetter(0))
        }

    def _rank_of(self, wheel: ListedFile) -> int | None:
        return self._best_rank(wheel.name.removeprefix(wheel.name.rsplit("-", 3)[0]))

    def _find_best_rank(self, ending: str) -> int | None:
        """Rank the tags in a wheel name's `ending`. Lower is better, and None does not suit."""
        try:
            supported = parse_wheel_filename(f"any-0{ending}")[3]
        except InvalidWheelFilename:
            return None
        return min((self._ranks[tag] for tag in supported if tag in self._ranks), default=None)

    def _read_metadata(self, release: PypiRelease) -> Metadata:
        stated, choice = self._stated(release), self._choices.of(release.name)
        if release.wheel:
            # A source may compute its requirements, and the wheel has those for this platform.
            built = self._stated(release._replace(file=release.wheel))
            stated = built._replace(build_requires=stated.build_requires)
        try:
            requires = tuple(map(Requirement, stated.requires))
            tools = tuple(map(Requirement, stated.build_requires))
            named = project_name(stated.name), Version(stated.version)
        except (InvalidRequirement, InvalidVersion):
            return Metadata(unusable="its metadata is not valid")
        if named != (release.name, release.version):
            return Metadata(unusable="its metadata gives another name or version")
        if not admits_python(stated.requires_python, self._platform):
            return Metadata(unusable=f"it needs Python {stated.requires_python}")
        in_markers = re.findall(r'extra == "([^"]+)"', " ".join(str(r.marker) for r in requires))
        extras = frozenset(map(project_name, (*stated.extras, *in_markers)))
        requires = corrected(requires, choice.dependencies, choice.omit)
        tools = corrected(tools, choice.build_dependencies)
        return Metadata(requires, extras, stated.license, build_requires=tools)

    def _stated(self, release: PypiRelease) -> Stated:
        """Return what a file says of itself. One with a known digest is read once on a machine."""
        if own := self._own.get(release.name):
            return own.stated
        key = self._key("metadata", release.file)
        if release.file.sha256 and (known := read_note(self._context, key, Stated)):
            return known
        if release.file.is_wheel:
            stated = stated_in(self._metadata_text(release))
        else:
            stated = Sdist(self._file(release)).stated()
        if release.file.sha256 and stated.name:
            write_note(self._context, key, stated)
        return stated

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
                    return wheel_metadata(remote)
        with contextlib.suppress(zipfile.BadZipFile):
            return wheel_metadata(self._file(release))
        return b""

    def _file(self, release: PypiRelease) -> str:
        label, hint = release.file.name, "exclude that version with the key prefer"
        urls = [release.file.address]
        return downloads_for(self._context).get(self._sha256(release), urls, label, hint)

    def _find_sha256(self, release: PypiRelease) -> str:
        downloads = downloads_for(self._context)
        return release.file.sha256 or downloads.get_new([release.file.address], release.file.name)


@lru_cache(1024)
def _parsed_wheel(stem: str) -> tuple[str, Version, BuildTag] | None:
    """Return the project, version and build tag in a wheel's name that lacks its tags."""
    try:
        return parse_wheel_filename(f"{stem}-py3-none-any.whl")[:3]
    except (InvalidWheelFilename, InvalidVersion):
        return None


def _parsed_sdist(file: str) -> tuple[str, Version, BuildTag] | None:
    try:
        return *parse_sdist_filename(re.sub(r"\.(tgz|tar\.(bz2|xz))$", ".tar.gz", file)), ()
    except (InvalidSdistFilename, InvalidVersion):
        return None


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
