"""The Python distributions that a closure holds, whichever way each came into it."""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterator
from functools import partial
from os import pread
from typing import IO, NamedTuple

from packaging.metadata import parse_email

from derivations.plan.held_packages import Holding, Holdings, project_name, upstream_version
from derivations.recipes.lockfile import Pin, Used
from derivations.recipes.recipe import Registry
from store.base import ar
from store.context import Context, thread_pools
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.fetch.downloads import downloads_for
from store.fetch.packages import PARALLEL_DOWNLOADS, registry_files

_METADATA = re.compile(
    r"(?:.*/)?(?:site|dist)-packages/[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)"
)


class Distribution(NamedTuple):
    """`version` is the one that Python sees. `holding` is of `registry`, under its name there."""

    version: str
    registry: Registry
    holding: Holding

    def used_as(self, name: str, registry: Registry, needs: str = "") -> Used:
        """The record of it for a lock file of `registry`, which knows it as `name`."""
        through = None if registry == self.registry else (self.registry, self.holding.name)
        return Used(name, self.holding.version, needs, through)


def held_distributions(context: Context, held: Holdings, but: str = "") -> dict[str, Distribution]:
    """By PyPI name, without those of the registry `but`.

    conda and Debian have names of their own, so their Python packages are downloaded and read.
    """
    foreign = [
        (registry, holding, holding.pin)
        for (registry, _), holding in held.items()
        if registry != but and holding.pin and _may_hold_python(registry, holding.pin)
    ]
    found = {}
    with thread_pools(PARALLEL_DOWNLOADS) as (pool,):
        listings = pool.map(lambda item: _listed(context, item[0], item[2]), foreign)
        for (registry, holding, pin), listing in zip(foreign, listings, strict=True):
            for name, version in listing:
                # A package built without its version control system calls itself 0.0.0.
                known = version if version.strip("0.") else upstream_version(pin.version)
                found[name] = Distribution(known, registry, holding)
    for (registry, name), holding in held.items():
        if registry == "pypi":
            found[name] = Distribution(holding.version, registry, holding)
    return found


def _may_hold_python(registry: Registry, pin: Pin) -> bool:
    """By each registry's naming rules. This spares the download of large native libraries."""
    if registry == "conda":
        return bool(re.search("py[0-9h_]", pin.file.rpartition("-")[2]))
    return registry == "debian" and pin.name.startswith("python3-")


def _listed(context: Context, registry: Registry, pin: Pin) -> list[tuple[str, str]]:
    label = pin.file.rpartition("/")[2]
    urls = registry_files(context, registry, pin.name, pin.file)
    hint = "run `store lock` for the recipe that pins it"
    try:
        path = downloads_for(context).get(pin.sha256.lower(), urls, label, hint)
    except StoreError as error:
        if error.reason != "gone":
            raise
        # Debian deletes superseded files, while the store path made from one lives on.
        name = project_name(pin.name.removeprefix("python3-"))
        context.reporter.warn(f"{label} is no longer served; it is taken to hold PyPI's {name}")
        return [(name, "")]
    found = []
    with open(path, "rb") as file:
        try:
            for payload in _payloads(file):
                with tarfile.open(fileobj=decompressed(payload), mode="r|") as tar:
                    for member in tar:
                        if member.isfile() and _METADATA.fullmatch(member.name):
                            fields, _ = parse_email((tar.extractfile(member) or payload).read())
                            found.append((fields.get("name", ""), fields.get("version", "")))
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, ValueError) as error:
            raise StoreError("bad-archive", f"cannot read {label}: {error}", hint) from None
    return [(project_name(name), version) for name, version in found if name]


def _payloads(file: io.BufferedReader) -> Iterator[IO[bytes]]:
    """The tar archives of installed files in a .conda, .deb or .tar.bz2."""
    if file.peek(2).startswith(b"PK"):
        with zipfile.ZipFile(file) as outer:
            yield from (outer.open(name) for name in outer.namelist() if name.startswith("pkg-"))
    elif file.peek(7).startswith(b"!<arch>"):
        read = partial(pread, file.fileno())
        members = (entry for entry in ar.entries(read) if entry.header.startswith(b"data.tar"))
        yield from (io.BytesIO(read(entry.size, entry.start)) for entry in members)
    else:
        yield file
