"""List a conda package's files from its metadata, without downloading the package."""

import contextlib
import tarfile
import zipfile

import msgspec
import zstandard

from derivations.url_parsing import Address
from store.context import Context
from store.fetch.compression import decompressed
from store.fetch.downloads import UnavailableError
from store.fetch.range_requests import open_ranges


class _Entry(msgspec.Struct):
    path: str = msgspec.field(name="_path")


class _Paths(msgspec.Struct):
    paths: list[_Entry]


def remote_listing(context: Context, url: Address, sha256: str) -> list[str]:
    """Return the paths in the `.conda` file at `url`, or [] if it must be downloaded for that."""
    damage = zipfile.BadZipFile, tarfile.TarError, zstandard.ZstdError, msgspec.DecodeError
    with contextlib.suppress(UnavailableError, *damage):
        if not (remote := open_ranges(context, url, sha256)):
            return []
        with zipfile.ZipFile(remote) as outer:
            for name in (name for name in outer.namelist() if name.startswith("info-")):
                with tarfile.open(fileobj=decompressed(outer.open(name)), mode="r|") as info:
                    for member in info:
                        if member.name == "info/paths.json" and (file := info.extractfile(member)):
                            listed = msgspec.json.decode(file.read(), type=_Paths)
                            return [entry.path for entry in listed.paths]
    return []
