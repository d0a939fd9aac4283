"""Download the indexes of Debian's suites, and check their signatures and their age."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import zstandard

from derivations.url_parsing import Address
from store.base.disk import read_bytes, write_new
from store.context import Context, map_threads
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.fetch.downloads import downloads_for
from store.registries.cached_lookups import read_note, write_note
from store.registries.debian.archive_addresses import is_snapshot, main_archives, security_archives
from store.registries.debian.package_index import Package, PackageIndex, read_index
from store.registries.interface import registry_named
from store.registries.solver_types import UnsolvableError
from store.settings import settings_path


class Expired(NamedTuple):
    """An index of `suite` that is past its date. `text` says so."""

    suite: str
    text: str
    is_snapshot: bool


class _Listing(NamedTuple):
    packages: list[Package]
    expired: list[Expired]


@lru_cache(maxsize=1)
def read_suites(
    context: Context, suites: tuple[str, ...], architecture: str
) -> tuple[PackageIndex, list[Expired]]:
    """Return the packages of `suites` with their security updates, and the expired indexes."""
    listings = map_threads(context, partial(_read_suite, context, architecture), suites)
    packages = (package for listing in listings for package in listing.packages)
    return PackageIndex(packages, suites), [one for found in listings for one in found.expired]


def require_current(expired: Sequence[Expired], used: Collection[str]) -> list[str]:
    """Raise StoreError if an index of the `used` suites has expired. Snapshots give warnings."""
    found = [index for index in expired if index.suite in used]
    if stale := [index.text for index in found if not index.is_snapshot]:
        hint = (
            "check this machine's clock, or use another mirror; if it is meant to be a snapshot, "
            f"put debian-snapshot = true into {settings_path()}"
        )
        raise StoreError("expired-index", "; ".join(stale), hint)
    return [f"{index.text}, so this snapshot may lack later fixes" for index in found]


def _read_suite(context: Context, architecture: str, suite: str) -> _Listing:
    addresses = registry_named("debian").places(context.settings).urls
    read = partial(_read_listing, context, architecture, suite)
    release = _read_release(context, mirrors := main_archives(addresses), suite)
    listing = read(mirrors, suite, release)
    # Only a release has a version. Suites in development get their fixes as ordinary uploads.
    if not re.search(r"(?m)^Version: [\d.]+$", release):
        return listing
    mirrors, name = security_archives(addresses), f"{suite}-security"
    updates = read(mirrors, name, _read_release(context, mirrors, name))
    return _Listing(listing.packages + updates.packages, listing.expired + updates.expired)


def _read_release(context: Context, mirrors: Sequence[Address], name: str) -> str:
    """Return the signed list of the indexes in the archive's directory `dists/NAME`."""
    registry = registry_named("debian")
    try:
        signed = registry.read_index(context, f"dists/{name}/InRelease", mirrors=mirrors)
    except StoreError as error:
        hint = (
            f"check the network, or list under [registries] debian in {settings_path()} both a "
            "mirror and Debian's security archive, whose address ends in /debian-security"
        )
        raise StoreError(error.reason, f"{name}: {error.message}", hint) from None
    release = _verified(context, signed)
    # One key signs all suites, so an old suite's list is validly signed too.
    stated = re.findall(r"(?m)^(?:Codename|Suite): (\S+)", release)
    if stated and name not in stated:
        problem = f"the mirror gave Debian's index of {' or '.join(stated)} for that of {name}"
        raise StoreError("bad-signature", problem, "use another mirror")
    return release


def _read_listing(
    context: Context,
    architecture: str,
    suite: str,
    mirrors: Sequence[Address],
    name: str,
    release: str,
) -> _Listing:
    """Read `dists/NAME` as packages of `suite`. Each version is parsed once on a machine."""
    expired = []
    stated = re.search(r"(?m)^Valid-Until: (.*)", release)
    if stated and (end := parsedate_tz(stated[1])) and mktime_tz(end) < time.time():
        is_meant = context.settings.debian_snapshot or is_snapshot(mirrors[0])
        expired = [Expired(suite, f"Debian's index of {name} expired on {stated[1]}", is_meant)]
    listed = f"main/binary-{architecture}/Packages.xz"
    digest = re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {re.escape(listed)}$", release, re.MULTILINE)
    if not digest:
        raise UnsolvableError(f"the suite {name} lists no {listed}")
    key = "debian index", digest[1], suite, architecture
    if known := read_note(context, key, bytes):
        packages = msgspec.msgpack.decode(zstandard.decompress(known), type=list[Package])
        return _Listing(packages, expired)
    label = f"dists/{name}/{listed}"
    urls = [base / label for base in mirrors]
    downloaded = downloads_for(context).get(digest[1], urls, label, "use another mirror")
    with open(downloaded, "rb") as file:
        text = decompressed(file).read().decode()
    # A relation may name its own architecture.
    packages = list(read_index(text.replace(f":{architecture}", ""), suite))
    write_note(context, key, zstandard.compress(msgspec.msgpack.encode(packages), 1))
    return _Listing(packages, expired)


def _verified(context: Context, signed: bytes) -> str:
    """Check the signature of Debian's InRelease file with gpgv, and return the signed text."""
    keyring = context.settings.debian_keyring
    if not shutil.which("gpgv") or not os.path.exists(keyring):
        raise StoreError(
            "no-keyring",
            f"checking Debian's index takes gpgv and {keyring}",
            "install gpgv and debian-archive-keyring, or set debian-keyring in the settings",
        )
    with context.store.scratch() as scratch:
        write_new(f"{scratch}/signed", signed)
        command = ["gpgv", "--status-fd=1", "--keyring", os.path.abspath(keyring), "--output=text"]
        status = subprocess.run([*command, "signed"], cwd=scratch, capture_output=True).stdout
        # Releases carry several signatures, and an older keyring knows only some.
        if b"[GNUPG:] GOODSIG " not in status or b"[GNUPG:] BADSIG " in status:
            raise StoreError(
                "bad-signature",
                f"Debian's index has no good signature by a key in {keyring}",
                "update the keyring, or use another mirror",
            )
        return read_bytes(f"{scratch}/text").decode()
