"""Install a wheel into a prefix."""

import io
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib import metadata
from typing import Any, BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from installer.scripts import Script
from installer.sources import WheelContentElement, WheelFile
from installer.utils import Scheme, construct_record_file, fix_shebang

from derivations.recipes.platforms import Platform
from store.fetch.archives import Unpacker, open_zip, unpacking
from store.imports.package import Unpacked

# Sealing turns this into a path to the closure's own Python.
_INTERPRETER = "/usr/bin/python3"
_FUNCTION = re.compile(r"([\w.]+)\s*:\s*([\w.]+)\s*(?:\[.*\])?")
_SCRIPT_NAME = re.compile(r"[^\[].*")


def unpack_wheel(file: str, folder: str, label: str, platform: Platform) -> Unpacked:
    with (
        unpacking(folder, label) as unpacker,
        open(file, "rb") as raw,
        open_zip(raw, unpacker) as archive,
    ):
        # installer reads the name and version from here, and our file is named by its digest.
        archive.filename = label
        try:
            wheel = _Wheel(archive)
            destination = _Prefix(unpacker, platform, wheel)
            installer.install(wheel, destination, {"INSTALLER": b"store\n"})
        except (InstallerError, InvalidRecordEntry, ValueError, KeyError) as error:
            raise unpacker.refuse(f"it is not a valid wheel ({error})") from None
    return Unpacked(wheel.distribution)


class _Wheel(WheelFile):
    """Reads a wheel as pip does, where installer is stricter or fails."""

    @cached_property
    def scripts(self) -> dict[str, str]:
        """The function of each script. Of two with one name, the later counts."""
        if "entry_points.txt" not in self.dist_info_filenames:
            return {}
        try:
            points = _EntryPoints(super().read_dist_info("entry_points.txt")).entry_points
        except TypeError:
            raise ValueError("a line of entry_points.txt is not NAME = VALUE") from None
        groups = (points.select(group=group) for group in ("console_scripts", "gui_scripts"))
        return {point.name: point.value for group in groups for point in group}

    def read_dist_info(self, filename: str) -> str:
        if filename != "entry_points.txt":
            return super().read_dist_info(filename)
        lines = ["[console_scripts]"]
        for name, value in self.scripts.items():
            if not (found := _FUNCTION.fullmatch(value)) or not _SCRIPT_NAME.fullmatch(name):
                raise ValueError(f"the script {name!r} is not NAME = MODULE:FUNCTION")
            lines.append(f"{name} = {found[1]}:{found[2]}")
        return "\n".join(lines)

    def get_contents(self) -> Iterator[WheelContentElement]:
        for (path, digest, size), stream, is_executable in super().get_contents():
            top, _, below = path.partition("/")
            if path == self.data_dir:
                raise ValueError(f"{path} is no directory")
            # Its name need not be spelt as in the wheel's own name.
            if below and top.endswith(".data"):
                if below.startswith("scripts/") and below.removeprefix("scripts/") in self.scripts:
                    continue
                path = f"{self.data_dir}/{below}"
            yield (path, digest, size), stream, is_executable


class _EntryPoints(metadata.Distribution):
    """Gives the text of an entry_points.txt to the parser that pip uses."""

    def __init__(self, text: str) -> None:
        self._text = text

    def read_text(self, filename: str) -> str:
        return self._text

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError


class _Prefix(WheelDestination):
    """Writes through an unpacker, so that its limits and refusals hold for wheels too."""

    def __init__(self, unpacker: Unpacker, platform: Platform, wheel: WheelFile) -> None:
        self._unpacker = unpacker
        # The wheel's own digests, which pip's RECORD has too.
        rows = parse_record_file(wheel.read_dist_info("RECORD").splitlines())
        self._recorded = {row[0]: row for row in rows}
        self._folders = {
            "purelib": platform.site_packages,
            "platlib": platform.site_packages,
            "headers": f"include/python{platform.python}/{wheel.distribution}",
            "scripts": "bin",
            "data": ".",
        }

    def write_script(self, name: str, module: str, attr: str, section: str) -> RecordEntry:
        _, data = Script(name, module, attr, "console").generate(_INTERPRETER, "posix")
        return self.write_file(Scheme("scripts"), name, io.BytesIO(data), True)

    def write_file(
        self, scheme: Scheme, path: "str | os.PathLike[str]", stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        name = f"{self._folders[scheme]}/{os.fspath(path)}"
        if scheme == "scripts":
            with fix_shebang(stream, _INTERPRETER) as script:
                self._unpacker.add_file(name, script, True)
        else:
            self._unpacker.add_file(name, stream, is_executable)
            if scheme.endswith("lib") and (row := self._recorded.get(os.fspath(path))):
                return RecordEntry.from_elements(*row)
        return RecordEntry(os.fspath(path), None, None)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        def prefix_of(other: Scheme) -> str | None:
            relative = posixpath.relpath(f"/{self._folders[other]}", f"/{self._folders[scheme]}")
            return None if relative == "." else f"{relative}/"

        with construct_record_file(records, prefix_of) as record:
            self.write_file(scheme, record_file_path, record, False)
