"""Solve conda packages with rattler, against the channel's index."""

import asyncio
import io
import re
import time
from collections.abc import Mapping

from rattler import (
    Channel,
    GenericVirtualPackage,
    PackageName,
    RepoDataRecord,
    SparseRepoData,
    Version,
    solve_with_sparse_repodata,
)
from rattler.exceptions import InvalidMatchSpecError, SolverError
from rattler.package import BuildString

from derivations.lockfile import Pin
from derivations.platforms import Platform
from derivations.recipe import Import
from store.base.disk import write_new
from store.context import Context
from store.fetch.compression import decompressed
from store.fetch.registries import CHANNEL
from store.lock.indexes import UnsolvableError, read_first

_SUBDIRS = ("linux-64", "noarch")
# The kernel of the oldest system that a platform's glibc stands for.
_LINUX = "4.18"


def solve_conda(
    context: Context, request: Import, platform: Platform, held: Mapping[str, Pin]
) -> list[Pin]:
    host = {"__glibc": platform.glibc, "__linux": _LINUX, "__unix": "0", "__archspec": "1"}
    virtual = [
        GenericVirtualPackage(
            PackageName(name), Version(version), BuildString("x86_64" if "arch" in name else "0")
        )
        for name, version in host.items()
    ]
    exact = [f"{pin.name} =={pin.version} {_build_of(pin)}" for pin in held.values()]
    with context.store.scratch() as scratch:
        indexes = []
        for subdir in _SUBDIRS:
            names = [f"{subdir}/repodata.json.zst", f"{subdir}/repodata.json"]
            data = decompressed(io.BytesIO(read_first(context, "conda", names))).read()
            write_new(f"{scratch}/{subdir}.json", data)
            indexes.append(SparseRepoData(Channel(CHANNEL), subdir, f"{scratch}/{subdir}.json"))
        try:
            records = asyncio.run(
                solve_with_sparse_repodata(
                    request.packages,
                    indexes,
                    virtual_packages=virtual,
                    constraints=[*exact, *request.prefer, f"python {platform.python}.*"],
                )
            )
        except (SolverError, InvalidMatchSpecError) as error:
            raise UnsolvableError(str(error).strip()) from None
        finally:
            # The solver's thread is still inside Python when it wakes us, and can't be joined.
            # An exit at that moment crashes the process.
            time.sleep(0.2)
    return [held.get(r.name.normalized) or _pin(r) for r in _needed(records, request)]


def _needed(records: list[RepoDataRecord], request: Import) -> list[RepoDataRecord]:
    """Leave out what `omit` names, and what only that needs."""
    named = {record.name.normalized: record for record in records}
    names = [_name_in(spec) for spec in request.packages]
    for name in names:
        for other in map(_name_in, named[name].depends):
            if other in named and other not in names and other not in request.omit:
                names.append(other)
    return [named[name] for name in dict.fromkeys(names)]


def _name_in(spec: str) -> str:
    return re.split(r"[^\w.-]", spec.strip().rpartition("::")[2], maxsplit=1)[0].lower()


def _build_of(pin: Pin) -> str:
    return pin.file.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]


def _pin(record: RepoDataRecord) -> Pin:
    if not record.sha256:
        raise UnsolvableError(f"the index gives no SHA-256 for {record.file_name}")
    file = f"{record.subdir}/{record.file_name}"
    name, version = record.name.normalized, str(record.version)
    return Pin(name, version, file, record.sha256.hex(), record.size or 0, record.license or "")
