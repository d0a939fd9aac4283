"""Read the metadata of a Python source distribution, without running any of its code."""

import contextlib
import re
import tarfile
import tomllib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from store.registries.pypi.setup_files import requirement_lines, setup_arguments

_READ = re.compile(
    r"(?:\./)?[^/]+/"
    r"(PKG-INFO|pyproject\.toml|setup\.py|setup\.cfg|(?:[^/]+/)?[^/]+\.egg-info/requires\.txt)"
)
_MAX_BYTES = 1 << 22


class Sdist(metadata.Distribution):
    """A Python source archive's metadata: from PKG-INFO, else egg-info, else pyproject.toml."""

    def __init__(self, path: str) -> None:
        self._files: dict[str, str] = {}
        with contextlib.suppress(tarfile.TarError, zipfile.BadZipFile, EOFError, OSError):
            # The one nearest the top wins.
            for name, data in sorted(_members(path), key=lambda pair: -pair[0].count("/")):
                self._files[name.rpartition("/")[2]] = data.decode(errors="replace")

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: Any) -> Path:
        raise NotImplementedError

    @property
    def run_requires(self) -> list[str]:
        stated = self.requires if "PKG-INFO" in self._files else None
        return stated or self._listed("project", "dependencies")

    @property
    def build_requires(self) -> list[str]:
        code = self._files.get("setup.py", "")
        arguments = setup_arguments(code, self._files.get("setup.cfg", ""))
        return [
            *self._listed("build-system", "requires"),
            *requirement_lines(arguments.get("setup_requires")),
            # Such a setup.py expects the program on the machine.
            *(["cmake"] if "cmake" in code.lower() else []),
        ]

    def _listed(self, table: str, key: str) -> list[str]:
        with contextlib.suppress(tomllib.TOMLDecodeError, LookupError, TypeError):
            return list(map(str, tomllib.loads(self._files["pyproject.toml"])[table][key]))
        return []


def _members(path: str) -> Iterator[tuple[str, bytes]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for name in filter(_READ.fullmatch, archive.namelist()):
                yield name, archive.open(name).read(_MAX_BYTES)
        return
    with tarfile.open(path) as tar:
        for member in tar:
            is_wanted = member.isfile() and _READ.fullmatch(member.name)
            if is_wanted and (file := tar.extractfile(member)):
                yield member.name, file.read(_MAX_BYTES)
