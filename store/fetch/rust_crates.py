"""Download the crates of a source's Cargo.lock by their checksums, so that cargo builds offline.

The source's digest covers that file, and so each crate. They need no place of their own in an id.
"""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated
from urllib.parse import quote

import msgspec

from derivations.derivation import Step
from derivations.errors import InputError
from derivations.recipes.read_toml_files import convert, read_toml
from derivations.recipes.recipe import form
from derivations.url_parsing import Address, parse_address
from store.base import disk
from store.base.units import first_few
from store.context import Context, map_threads
from store.errors import StoreError
from store.fetch.downloads import UnavailableError, downloads_for
from store.fetch.unpack_source import unpack_source
from store.settings import settings_path

# The settings that make cargo take the public registry's crates from the directory `{}`.
CARGO_CONFIG = """\
net.offline = true
source.crates-io.replace-with = "store"
source.store.directory = "{}"
"""
_LOCK_FILE = "Cargo.lock"
_CHECKSUM_FILE = ".cargo-checksum.json"
_PUBLIC = re.compile(r"registry\+.*/rust-lang/crates\.io-index")
_PARALLEL_DOWNLOADS = 8
_Word = Annotated[str, form(r"\w[\w.+-]{0,199}", "it as cargo does")]


class _Crate(msgspec.Struct, frozen=True):
    name: _Word
    version: _Word
    # Empty for a part of the source itself.
    source: str = ""
    checksum: Annotated[str, form("[0-9a-f]{64}", "it as cargo does")] = ""


class _LockFile(msgspec.Struct):
    package: list[_Crate] = []


class _IndexConfig(msgspec.Struct):
    """A registry's `config.json`. `dl` is the pattern of its crates' addresses."""

    dl: str


def fetch_crates(context: Context, step: Step, source: str) -> dict[str, tuple[str, str]]:
    """Download the crates that the unpacked `source` of the build `step` locks.

    Returns the checksum and the downloaded file of each, by `NAME-VERSION`.
    """
    files = _lock_files(source, step.recipe.build.directory)
    locked = (crate for file in files for crate in _read(file, source, step) if crate.source)
    crates, others = {}, []
    for crate in locked:
        if crate.checksum and _PUBLIC.fullmatch(crate.source):
            crates[f"{crate.name}-{crate.version}"] = crate
        else:
            others.append(crate.name)
    if others:
        context.reporter.warn(
            f"{step.name}: {first_few(others)} cannot be fetched, as {_LOCK_FILE} gives no "
            "checksum from the public registry; add those that cargo asks for as sources"
        )
    indexes = _Indexes(context)

    def fetch(name: str) -> tuple[str, str]:
        crate, label = crates[name], f"{name} (in the {_LOCK_FILE} of {step.name})"
        hint = "add a mirror that has it under [registries] crates in the settings"
        addresses = indexes.addresses_of(crate)
        return crate.checksum, downloads_for(context).get(crate.checksum, addresses, label, hint)

    names = sorted(crates)
    return dict(zip(names, map_threads(context, fetch, names, _PARALLEL_DOWNLOADS), strict=True))


def stage_crates(context: Context, step: Step, source: str, directory: str) -> None:
    """Create `directory` with the crates that `source` locks, as `cargo vendor` would."""
    os.mkdir(directory)
    for name, (checksum, file) in fetch_crates(context, step, source).items():
        with context.store.scratch() as scratch:
            top = unpack_source(file, f"{scratch}/crate", name, is_commit=False)
            disk.remove_tree(f"{top}/{_CHECKSUM_FILE}")
            record = msgspec.json.encode({"files": {}, "package": checksum})
            disk.write_new(f"{top}/{_CHECKSUM_FILE}", record)
            os.rename(top, f"{directory}/{name}")


def _lock_files(source: str, project: str) -> list[str]:
    """Return the lock file in the directory `project` of `source`, or if it has none, all others.

    Those of crates that the source has vendored do not count, nor does the one that they serve.
    """
    files = [entry.path for entry in disk.walk(source) if entry.is_file(follow_symlinks=False)]
    if any(file.endswith(f"/{_CHECKSUM_FILE}") for file in files):
        return []
    locks = sorted(file for file in files if file.endswith(f"/{_LOCK_FILE}"))
    own = os.path.normpath(f"{source}/{project}/{_LOCK_FILE}")
    return [own] if own in locks else locks


def _read(file: str, source: str, step: Step) -> list[_Crate]:
    try:
        return convert(read_toml(file), _LockFile, [file]).package
    except InputError as error:
        problem = f"{step.recipe_path}: in the source, {error.message.replace(f'{source}/', '')}"
        hint = f"give a valid {_LOCK_FILE} as a further source, or leave that one out with exclude"
        raise StoreError("bad-lock", problem, hint) from None


class _Indexes:
    """The sparse indexes under `[registries] crates`. They are read only if a crate is missing."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def addresses_of(self, crate: _Crate) -> Iterator[Address]:
        name = crate.name
        prefix = {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")
        markers = {
            "{crate}": name,
            "{version}": crate.version,
            "{prefix}": prefix,
            "{lowerprefix}": prefix.lower(),
            "{sha256-checksum}": crate.checksum,
        }
        for text in self._patterns:
            if not any(marker in text for marker in markers):
                text = text.rstrip("/") + "/{crate}/{version}/download"
            for marker, value in markers.items():
                text = text.replace(marker, quote(value, safe="/+"))
            yield parse_address(text, "dl in the config.json of the crates' index")

    @cached_property
    def _patterns(self) -> list[str]:
        where = f"[registries] crates in {settings_path()}"
        patterns, failures = [], []
        for text in self._context.settings.registries.get("crates", ()):
            url = parse_address(text.removeprefix("sparse+"), where, paths=True) / "config.json"
            try:
                data = downloads_for(self._context).read(url)
                patterns.append(msgspec.json.decode(data, type=_IndexConfig).dl)
            except UnavailableError as error:
                failures.append(f"\n  {error}")
            except msgspec.DecodeError as error:
                failures.append(f"\n  {url}: {error}")
        if not patterns:
            problem = f"there is no index to download crates from{''.join(failures)}"
            hint = f"give the address of a sparse index of crates as {where}"
            raise StoreError("no-registry", problem, hint)
        return patterns
