"""Solve Debian packages against the signed indexes of a platform's suites."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import lru_cache

from derivations.lockfile import Pin
from derivations.platforms import Platform
from derivations.recipe import Import
from store.base.disk import read_bytes, write_new
from store.context import Context
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.fetch.downloads import downloads_for
from store.fetch.registries import registry_urls
from store.lock.debian_solver import Package, Solver, read_index
from store.lock.indexes import UnsolvableError, read_first

_INDEX = "main/binary-amd64/Packages.xz"


def solve_debian(
    context: Context, request: Import, platform: Platform, held: Mapping[str, Pin]
) -> list[Pin]:
    if not platform.debian_suites:
        raise UnsolvableError(f"the platform {platform.name} has no debian-suites")
    packages = _packages(context, platform.debian_suites)
    listed = {package.sha256: package for package in packages}
    fixed = [
        listed.get(pin.sha256) or Package(pin.name, pin.version, "", pin.file, pin.sha256, pin.size)
        for pin in held.values()
    ]
    solver = Solver(packages, platform.debian_suites, request.prefer)
    chosen = solver.solve(request.packages, fixed, request.omit)
    return [Pin(p.name, p.version, p.file, p.sha256, p.size) for p in chosen]


@lru_cache(maxsize=1)
def _packages(context: Context, suites: tuple[str, ...]) -> list[Package]:
    packages: list[Package] = []
    for suite in suites:
        release = _verified(context, read_first(context, "debian", [f"dists/{suite}/InRelease"]))
        digest = re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {re.escape(_INDEX)}$", release, re.MULTILINE)
        if not digest:
            raise UnsolvableError(f"the suite {suite} lists no {_INDEX}")
        name = f"dists/{suite}/{_INDEX}"
        urls = [base / name for base in registry_urls(context.settings, "debian")]
        index = downloads_for(context).get(digest[1], urls, name, "use another mirror")
        with open(index, "rb") as file:
            packages += read_index(decompressed(file).read().decode(), suite)
    return packages


def _verified(context: Context, signed: bytes) -> str:
    """The text that the signature covers. Mirrors speak plain HTTP, so the pins rest on this."""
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
