"""Read what a wheel or a Python source says of itself, without running any of its code."""

import contextlib
import os
import re
import tarfile
import tomllib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import IO, Any, NamedTuple

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from derivations.sources.python_metadata_in_other_files import (
    Read,
    declared_elsewhere,
    reader_of,
    table_at,
)
from store.base.disk import read_head
from store.registries.pypi.setup_files import requirement_lines, setup_arguments

_DECLARING = ("pyproject.toml", "setup.py", "setup.cfg")
_READ = r"(PKG-INFO|pyproject\.toml|setup\.(py|cfg)|([^/]+/)?[^/]+\.egg-info/requires\.txt)"
_MAX_BYTES = 1 << 22
_UNREADABLE = (tarfile.TarError, zipfile.BadZipFile, EOFError, OSError)


class Stated(NamedTuple):
    """The fields of a release's metadata that locking needs, as they were written."""

    name: str
    version: str
    requires_python: str | None
    requires: list[str]
    build_requires: list[str]
    extras: list[str]
    license: str


def stated_in(text: bytes | str) -> Stated:
    """Return what the `text` of a METADATA or PKG-INFO file says."""
    fields, _ = parse_email(text)
    license = fields.get("license_expression") or fields.get("license") or ""
    return Stated(
        fields.get("name", ""),
        fields.get("version", ""),
        fields.get("requires_python"),
        fields.get("requires_dist", []),
        [],
        fields.get("provides_extra", []),
        license if len(license) < 80 and "\n" not in license else "",
    )


def wheel_metadata(file: str | IO[bytes]) -> bytes:
    """Return a wheel's METADATA file, or nothing. Raises BadZipFile."""
    with zipfile.ZipFile(file) as wheel:
        for name in wheel.namelist():
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", name):
                return wheel.read(name)
    return b""


class Sdist(metadata.Distribution):
    """The metadata of a Python source, which is an archive or a directory.

    It is taken from PKG-INFO, else egg-info, else pyproject.toml, else setup.py and setup.cfg,
    else the files that those name.
    """

    def __init__(self, path: str, subdirectory: str = "") -> None:
        self._files: dict[str, str] = {}
        with contextlib.suppress(*_UNREADABLE):
            # The one nearest the top wins.
            for name, data in sorted(_members(path, subdirectory), key=lambda m: -m[0].count("/")):
                self._files[name.rpartition("/")[2]] = data.decode(errors="replace")
        self._pyproject: dict[str, Any] = {}
        with contextlib.suppress(ValueError, RecursionError):
            self._pyproject = tomllib.loads(self._files.get("pyproject.toml", ""))
        self._setup = setup_arguments(*(self._files.get(n, "") for n in ("setup.py", "setup.cfg")))
        # PKG-INFO has what the named files held, and each would cost a pass over the archive.
        read = (lambda _: "") if "PKG-INFO" in self._files else _reader(path, subdirectory)
        self._other = declared_elsewhere(self._pyproject, self._files.get("setup.cfg", ""), read)
        self._asked_by_backend = _asked_by_own_backend(path, subdirectory, self._pyproject)

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: Any) -> Path:
        raise NotImplementedError

    @property
    def is_project(self) -> bool:
        return any(name in self._files for name in _DECLARING)

    def stated(self) -> Stated:
        if "PKG-INFO" in self._files:
            found = stated_in(self._files["PKG-INFO"])._replace(requires=self.requires or [])
        else:
            python = self._text("requires-python", "python_requires")
            version = self._text("version") or self._other.version
            found = Stated(self._text("name"), version, python, [], [], [], "")
        requires = found.requires or self._declared_requires()
        return found._replace(requires=requires, build_requires=self._build_requires())

    def _declared_requires(self) -> list[str]:
        texts = requirement_lines(
            self._value("dependencies", "install_requires") or self._other.requires
        )
        extras = self._value("optional-dependencies", "extras_require")
        for key, listed in (
            self._other.extras | (extras if isinstance(extras, dict) else {})
        ).items():
            texts += [_under(str(key), text) for text in requirement_lines(listed)]
        return texts

    def _build_requires(self) -> list[str]:
        # As PEP 518 has it.
        default = ["setuptools"] if self.is_project else []
        return [
            *requirement_lines(table_at(self._pyproject, "build-system").get("requires", default)),
            *requirement_lines(self._setup.get("setup_requires")),
            *requirement_lines(self._other.build_requires),
            # Such a setup.py expects the program on the machine.
            *(["cmake"] if "cmake" in self._files.get("setup.py", "").lower() else []),
            *self._asked_by_backend,
            *self._unstated_needs_of_setuptools(),
        ]

    def _unstated_needs_of_setuptools(self) -> list[str]:
        """setuptools uses any installed `packaging` in place of its own, and states no bounds."""
        backend = table_at(self._pyproject, "build-system").get("build-backend", "setuptools")
        is_expression = isinstance(table_at(self._pyproject, "project").get("license"), str)
        return ["packaging>=24.2"] if is_expression and "setuptools" in str(backend) else []

    def _text(self, key: str, setup_key: str = "") -> str:
        value = self._value(key, setup_key or key)
        return value if isinstance(value, str) else ""

    def _value(self, key: str, setup_key: str) -> object:
        return table_at(self._pyproject, "project").get(key, self._setup.get(setup_key))


def _asked_by_own_backend(path: str, subdirectory: str, pyproject: dict[str, Any]) -> list[str]:
    """Return Cython if a backend inside an archive asks for it only once that backend runs.

    Other strings in the backend's hook are not taken, as they need not be names of packages.
    """
    directories = requirement_lines(table_at(pyproject, "build-system").get("backend-path"))
    if not directories or os.path.isdir(path):
        return []
    below = (re.escape(f"{os.path.normpath(name)}/".removeprefix("./")) for name in directories)
    with contextlib.suppress(*_UNREADABLE):
        for _, data in _members(path, subdirectory, rf"({'|'.join(below)}).*\.py"):
            hook = re.search(rb"(?ms)^def get_requires_for_build_wheel\b.*?(?=^\w|\Z)", data)
            if hook and re.search(rb"(?i)[\"']cython *[\"'<>=~]", hook[0]):
                return ["Cython"]
    return []


def _under(key: str, text: str) -> str:
    """Return the requirement `text` with the marker for `key`, which is `EXTRA[:MARKER]`."""
    try:
        wanted = Requirement(text)
    except InvalidRequirement:
        return text
    extra, _, condition = key.partition(":")
    parts = wanted.marker, condition, extra and f'extra == "{extra}"'
    wanted.marker = None
    marker = " and ".join(f"({part})" for part in parts if part)
    return f"{wanted} ; {marker}" if marker else text


def _reader(path: str, subdirectory: str) -> Read:
    def from_archive(name: str) -> str:
        with contextlib.suppress(*_UNREADABLE):
            for _, data in _members(path, subdirectory, re.escape(os.path.normpath(name))):
                return data.decode("utf-8-sig", errors="replace")
        return ""

    return reader_of(path, subdirectory) if os.path.isdir(path) else from_archive


def _members(path: str, subdirectory: str, pattern: str = _READ) -> Iterator[tuple[str, bytes]]:
    below = f"{os.path.normpath(subdirectory)}/".removeprefix("./")
    is_read = re.compile(rf"(\./)?[^/]+/{re.escape(below)}{pattern}").fullmatch
    if os.path.isdir(path):
        # What earlier builds have left there may be out of date.
        for file in filter(os.path.isfile, (f"{path}/{below}{name}" for name in _DECLARING)):
            yield file, read_head(file, _MAX_BYTES)
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in filter(is_read, archive.namelist()):
                yield name, archive.open(name).read(_MAX_BYTES)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile() and is_read(member.name) and (data := tar.extractfile(member)):
                    yield member.name, data.read(_MAX_BYTES)
