"""Solve wheels for a platform's Python and glibc, whatever this machine has."""

import contextlib
import hashlib
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from email.message import Message
from email.parser import BytesHeaderParser
from functools import cache
from typing import Any, NamedTuple

import msgspec
import resolvelib
from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version
from unearth import Link

from derivations.addresses import Address, Secret
from derivations.lockfile import Pin
from derivations.platforms import Platform
from derivations.recipe import Import
from store.context import Context
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.pypi import project_files
from store.lock.indexes import UnsolvableError


class _Wheel(NamedTuple):
    name: str
    version: Version
    link: Link
    extras: frozenset[str] = frozenset()


def solve_pypi(
    context: Context, request: Import, platform: Platform, held: Mapping[str, Pin]
) -> list[Pin]:
    try:
        provider = _Provider(context, request, platform, held)
        wanted = provider.applicable(request.packages, frozenset())
        result = resolvelib.Resolver(provider, resolvelib.BaseReporter()).resolve(wanted, 2000)
    except InvalidRequirement as error:
        raise UnsolvableError(str(error)) from None
    except resolvelib.ResolutionImpossible as error:
        needs = (
            f"{c.requirement} (for {c.parent.name if c.parent else 'the recipe'})"
            for c in error.causes
        )
        raise UnsolvableError(f"no wheels meet {' and '.join(needs)}") from None
    except resolvelib.ResolutionTooDeep:
        raise UnsolvableError("there are too many versions to try") from None
    wheels = {wheel.name: wheel for wheel in result.mapping.values()}
    return [held.get(name) or provider.pin(wheel) for name, wheel in wheels.items()]


class _Provider(resolvelib.AbstractProvider[Requirement, _Wheel, str]):
    def __init__(
        self, context: Context, request: Import, platform: Platform, held: Mapping[str, Pin]
    ) -> None:
        self._context = context
        self._python = platform.python
        # A platform names only the series, and holds a late release of it.
        self._full_version = f"{self._python}.99"
        self._omit = set(map(canonicalize_name, request.omit))
        self._ranks = {tag: rank for rank, tag in enumerate(_tags(platform))}
        bounds = [*request.prefer, *(f"{pin.name}=={pin.version}" for pin in held.values())]
        self._bounds = list(map(Requirement, bounds))
        self._addresses: dict[str, Address] = {}
        self._wheels = cache(self._read_wheels)
        self._metadata = cache(self._read_metadata)

    def identify(self, requirement_or_candidate: Requirement | _Wheel) -> str:
        extras = sorted(requirement_or_candidate.extras)
        return " ".join([canonicalize_name(requirement_or_candidate.name), *extras])

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> str:
        return identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Requirement]],
        incompatibilities: Mapping[str, Iterator[_Wheel]],
    ) -> list[_Wheel]:
        name, *extras = identifier.split()
        bounds = [r for r in self._bounds if canonicalize_name(r.name) == name]
        text = ",".join(str(r.specifier) for r in (*requirements[identifier], *bounds))
        refused = {wheel.version for wheel in incompatibilities[identifier]}
        wheels = self._wheels(name)
        versions = sorted(set(SpecifierSet(text).filter(wheels)) - refused, reverse=True)
        usable = [v for v in versions if wheels[v].yank_reason is None or "==" in text]
        return [_Wheel(name, version, wheels[version], frozenset(extras)) for version in usable]

    def is_satisfied_by(self, requirement: Requirement, candidate: _Wheel) -> bool:
        return requirement.specifier.contains(candidate.version, prereleases=True)

    def get_dependencies(self, candidate: _Wheel) -> list[Requirement]:
        texts = self._metadata(candidate.link).get_all("Requires-Dist", [])
        itself = [f"{candidate.name}=={candidate.version}"] if candidate.extras else []
        return self.applicable([*texts, *itself], candidate.extras)

    def applicable(self, texts: Iterable[str], extras: frozenset[str]) -> list[Requirement]:
        host = {
            "python_version": self._python,
            "python_full_version": self._full_version,
            "implementation_version": self._full_version,
            "platform_release": "0",
            "platform_version": "",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "platform_machine": "x86_64",
        }
        return [
            requirement
            for requirement in map(Requirement, texts)
            if canonicalize_name(requirement.name) not in self._omit
            and (
                requirement.marker is None
                or any(requirement.marker.evaluate(host | {"extra": e}) for e in extras or [""])
            )
        ]

    def pin(self, wheel: _Wheel) -> Pin:
        metadata = self._metadata(wheel.link)
        stated = str(metadata.get("License-Expression") or metadata.get("License") or "")
        license = stated if len(stated) < 80 and "\n" not in stated else ""
        return Pin(
            wheel.name,
            str(wheel.version),
            wheel.link.filename,
            self._sha256(wheel.link),
            0,
            license,
        )

    def _read_wheels(self, name: str) -> dict[Version, Link]:
        """The best wheel of each version."""
        best: dict[Version, tuple[int, Link]] = {}
        for link, address in project_files(self._context, name):
            self._addresses[link.url] = address
            try:
                _, version, _, supported = parse_wheel_filename(link.filename)
                if not SpecifierSet(link.requires_python or "").contains(self._full_version):
                    continue
            except (InvalidWheelFilename, InvalidSpecifier):
                continue
            rank = min((self._ranks[tag] for tag in supported if tag in self._ranks), default=None)
            if rank is not None and (version not in best or rank < best[version][0]):
                best[version] = rank, link
        return {version: link for version, (_, link) in best.items()}

    def _read_metadata(self, link: Link) -> Message:
        url, downloads = self._addresses[link.url], downloads_for(self._context)
        beside = msgspec.structs.replace(url, path=Secret(f"{url.path.reveal()}.metadata"))
        # Some mirrors serve this file without saying so, and a wheel can be a gigabyte.
        with contextlib.suppress(UnavailableError):
            metadata = BytesHeaderParser().parsebytes(downloads.read(beside))
            if metadata["Name"]:
                return metadata
        file = downloads.get(self._sha256(link), [url], link.filename, "omit that version")
        with zipfile.ZipFile(file) as wheel:
            names = (n for n in wheel.namelist() if n.partition("/")[2] == "METADATA")
            return BytesHeaderParser().parsebytes(wheel.read(next(names)))

    def _sha256(self, link: Link) -> str:
        if link.hash_name == "sha256" and link.hash:
            return link.hash.lower()
        try:
            data = downloads_for(self._context).read(self._addresses[link.url])
        except UnavailableError as error:
            raise UnsolvableError(str(error)) from None
        return hashlib.sha256(data).hexdigest()


def _tags(platform: Platform) -> Sequence[tags.Tag]:
    version = tuple(map(int, platform.python.split(".")))
    newest = int(platform.glibc.split(".")[1])
    systems = [f"manylinux_2_{minor}_x86_64" for minor in range(newest, 4, -1)]
    systems += [
        f"{name}_x86_64" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")
    ]
    abi = f"cp{version[0]}{version[1]}"
    return [
        *tags.cpython_tags(version, [abi], systems),
        *tags.compatible_tags(version, abi, systems),
    ]
