"""Install a wheel into a prefix."""

import io
import os
import posixpath
from collections.abc import Iterable
from typing import BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import Scheme, construct_record_file, fix_shebang

from derivations.platforms import Platform
from store.fetch.archives import Unpacker, open_zip, unpacking
from store.imports.package import Unpacked

# Sealing turns this into a path to the closure's own Python.
_INTERPRETER = "/usr/bin/python3"


def unpack_wheel(file: str, folder: str, label: str, platform: Platform) -> Unpacked:
    with (
        unpacking(folder, label) as unpacker,
        open(file, "rb") as raw,
        open_zip(raw, unpacker) as archive,
    ):
        # installer reads the name and version from here, and our file is named by its digest.
        archive.filename = label
        try:
            wheel = WheelFile(archive)
            destination = _Prefix(unpacker, platform, wheel)
            installer.install(wheel, destination, {"INSTALLER": b"store\n"})
        except (InstallerError, InvalidRecordEntry, ValueError, KeyError) as error:
            raise unpacker.refuse(f"it is not a valid wheel ({error})") from None
    return Unpacked(wheel.distribution)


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
