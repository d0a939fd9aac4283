"""Choose versions of Debian packages from the signed indexes of a platform's suites."""

import os
import re
import shutil
import subprocess
import time
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache, partial
from itertools import chain

import msgspec
import zstandard

from derivations.recipes.lockfile import Pin, Used
from store.base.disk import read_bytes, write_new
from store.context import Context, map_threads
from store.errors import StoreError
from store.fetch.compression import decompressed
from store.fetch.downloads import downloads_for
from store.registries.debian.package_index import Package, PackageIndex, read_index
from store.registries.debian.resolver import NoSolutionError, Wish, choose_packages
from store.registries.interface import registry_named
from store.registries.notes import read_note, write_note
from store.registries.python_distributions import held_distributions
from store.registries.solver_types import Problem, Solution, UnsolvableError


def solve_debian(context: Context, problem: Problem) -> Solution:
    request, suites = problem.request, problem.platform.debian_suites
    if not suites:
        raise UnsolvableError(f"the platform {problem.platform.name} has no debian-suites")
    for text in (*request.packages, *request.prefer):
        if ("/" in text or text in request.prefer) and text.partition("/")[2] not in suites:
            hint = f"write NAME/SUITE, with one of {', '.join(suites)}"
            raise UnsolvableError(f"{text} names no suite of the platform", hint=hint)
    package_index, held = (
        read_archive(context, suites, problem.platform.cpu.short_name),
        problem.held_here(),
    )
    python = {
        f"python3-{name}": found
        for name, found in held_distributions(context, problem).items()
        if f"python3-{name}" not in held and package_index.versions(f"python3-{name}")
    }
    fixed = [_held_package(package_index, name, h.version, h.pin) for name, h in held.items()]
    fixed += [_held_package(package_index, name, found.version) for name, found in python.items()]
    earlier = {pin.sha256.lower() for pin in problem.preferred.values()}
    try:
        wish = Wish(request.packages, fixed, set(request.omit), request.prefer, earlier)
        chosen = choose_packages(package_index, wish)
    except NoSolutionError as error:
        in_the_way = [held.get(name) or python[name].holding for name in error.held]
        raise UnsolvableError(str(error), in_the_way) from None
    asked = {*request.packages, *request.prefer}
    later = {
        p.name: p.suite
        for p in chosen
        if p.suite in suites[1:] and f"{p.name}/{p.suite}" not in asked
    }
    pins = [
        Pin(
            p.name,
            p.version,
            p.file,
            p.sha256,
            p.size,
            suite=later.get(p.name, ""),
            source=p.built_from,
        )
        for p in chosen
        if p.file
    ]
    used = [
        python[p.name].used_as(p.name, "debian")
        if p.name in python
        else Used(p.name, held[p.name].version)
        for p in chosen
        if not p.file
    ]
    return Solution(pins, used, {name: f"from {suite}" for name, suite in later.items()})


def _held_package(
    package_index: PackageIndex, name: str, version: str, pin: Pin | None = None
) -> Package:
    listed = package_index.versions(name)
    if pin:
        same = (package for package in listed if package.sha256 == pin.sha256.lower())
        return next(same, Package(name, version, "", pin.file, pin.sha256, pin.size))
    # An epoch is Debian's own, so a recipe's version has none.
    epoch = listed[0].version.rpartition(":")[0] if listed and ":" not in version else ""
    return Package(name, f"{epoch}:{version}" if epoch else version)


@lru_cache(maxsize=1)
def read_archive(context: Context, suites: tuple[str, ...], architecture: str) -> PackageIndex:
    listings = map_threads(context, partial(_read_suite, context, architecture), suites)
    return PackageIndex(chain.from_iterable(listings), suites)


def _read_suite(context: Context, architecture: str, suite: str) -> list[Package]:
    """Return a suite's packages. Each version of its index is parsed once on a machine."""
    registry = registry_named("debian")
    listed = f"main/binary-{architecture}/Packages.xz"
    release = _verified(context, registry.read_index(context, f"dists/{suite}/InRelease"))
    _warn_if_expired(context, suite, release)
    digest = re.search(rf"^ ([0-9a-f]{{64}}) +\d+ {re.escape(listed)}$", release, re.MULTILINE)
    if not digest:
        raise UnsolvableError(f"the suite {suite} lists no {listed}")
    key = "debian index", digest[1], suite, architecture
    if known := read_note(context, key, bytes):
        return msgspec.msgpack.decode(zstandard.decompress(known), type=list[Package])
    name = f"dists/{suite}/{listed}"
    urls = [base / name for base in registry.places(context.settings).urls]
    with open(
        downloads_for(context).get(digest[1], urls, name, "use another mirror"), "rb"
    ) as file:
        text = decompressed(file).read().decode()
    # A relation may name its own architecture.
    packages = list(read_index(text.replace(f":{architecture}", ""), suite))
    write_note(context, key, zstandard.compress(msgspec.msgpack.encode(packages), 1))
    return packages


def _warn_if_expired(context: Context, suite: str, release: str) -> None:
    """Warn if a suite's Release file has expired. apt refuses it, but old snapshots must work."""
    stated = re.search(r"(?m)^Valid-Until: (.*)", release)
    if stated and (end := parsedate_tz(stated[1])) and mktime_tz(end) < time.time():
        context.reporter.warn(
            f"Debian's index of {suite} expired on {stated[1]}, so its packages may lack later "
            "fixes; unless you chose a snapshot, use another mirror"
        )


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
