"""Find and rewrite sites: the places in a built file that hold a package's absolute prefix."""

import mmap
import os
import re
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import msgspec

from derivations.file_tree import Entry, Site, Tree
from store.errors import StoreError

PREFIX_LENGTH = 256
SANDBOX_PACKAGES = "/store/pkg/"
_OWN_PREFIX = re.compile(rb"/store/pkg/([A-Za-z0-9][A-Za-z0-9_.+-]{0,99})/(?=_{128})")
_OWN_PADDING = b"_" * 128
_PADDED_START = b"/usr" + b"/" * 32
SHORTEST_PREFIX = len(_PADDED_START) + 1
_PADDED = re.compile(re.escape(_PADDED_START) + rb"/*\.")
_CHUNK = 1 << 20
Content = bytes | mmap.mmap


def sandbox_prefix(name: str) -> str:
    """Return the directory at which builds see the package `name`. It is also its `$out`."""
    return f"{SANDBOX_PACKAGES}{name}/".ljust(PREFIX_LENGTH, "_")


def padded_prefix(length: int) -> bytes:
    """Return /usr padded to `length` bytes, to put in the place of conda's prefix placeholder.

    It names no package, so a conda package's files are the same whichever recipe imports it. It is
    never as long as a sandbox prefix, so the length tells the two apart.
    """
    if length == PREFIX_LENGTH:
        return b"/" + padded_prefix(length - 1)
    return b"/usr".ljust(length - 1, b"/") + b"."


# What a text file of an import holds.
TEXT_PREFIX = padded_prefix(255)


def find_sites(content: Content, imported_as: str = "") -> tuple[Site, ...]:
    """Return the places in `content` that hold a package's directory in the build sandbox.

    For imported registry packages, `imported_as` names their recipe, and each padded /usr counts as
    its directory too.
    """
    sites = []
    # The longer a text, the quicker the search for it.
    if content.find(_OWN_PADDING, 0) >= 0:
        for found in _matches(content, SANDBOX_PACKAGES.encode(), _OWN_PREFIX):
            name, start = found[1].decode(), found.start()
            if content[start : start + PREFIX_LENGTH] == sandbox_prefix(name).encode():
                sites.append(Site(start, PREFIX_LENGTH, name))
    if imported_as:
        padded = _matches(content, _PADDED_START, _PADDED)
        sites += [Site(found.start(), len(found[0]), imported_as) for found in padded]
    return tuple(sorted(sites, key=lambda site: site.offset))


def may_hold_sites(piece: bytes) -> bool:
    """Whether `piece`, a part of a file, has the padding of a site."""
    return _OWN_PADDING in piece or _PADDED_START in piece


def _matches(content: Content, start: bytes, pattern: re.Pattern[bytes]) -> list[re.Match[bytes]]:
    # `find` runs many times faster than a regular expression's own search.
    found, at = [], content.find(start, 0)
    while at >= 0:
        if match := pattern.match(content, at):
            found.append(match)
        at = content.find(start, at + len(start))
    return found


def check_room(label: str, tree: Tree, values: Mapping[str, str]) -> None:
    """Raise StoreError if a new prefix is too long to replace the old one in a binary file.

    `values` has the new prefix of each package, and `label` names `tree` in the error.
    """
    for path, entry in tree.items():
        if not entry.binary:
            continue
        for site in entry.sites:
            if (needed := len(os.fsencode(values[site.package]))) > site.length:
                raise StoreError(
                    "no-room",
                    f"{label}/{path} has room for a prefix of {site.length} bytes, "
                    f"but {values[site.package]} has {needed}",
                    f"choose a place that is at least {needed - site.length} bytes shorter",
                )


def rewritten(original: str, entry: Entry, values: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the bytes of the built file `original`, with its sandbox prefixes replaced.

    `entry` says where they are, and `values` has the new prefix of each package.
    """
    with open(original, "rb") as file:
        for site in entry.sites:
            yield from _chunks(file, site.offset - file.tell())
            file.seek(site.length, os.SEEK_CUR)
            yield _value(site, entry, values)
        yield from _chunks(file, entry.size - file.tell())


def mapped_back(placed: str, entry: Entry, values: Mapping[str, str]) -> Iterator[bytes]:
    """Yield the bytes of the relocated file `placed`, with its sandbox prefixes put back.

    `entry` says where the prefixes `values` should be. Anything else there is passed on.
    """
    done = 0
    with open(placed, "rb") as file:
        for site in entry.sites:
            yield from _chunks(file, site.offset - done)
            expected = _value(site, entry, values)
            found = file.read(len(expected))
            yield _placeholder(site) if found == expected else found + b"\0"
            done = site.offset + site.length
        yield from iter(lambda: file.read(_CHUNK), b"")


def with_sites(entry: Entry, sites: tuple[Site, ...]) -> Entry:
    """Return the file's `entry`, changed so that relocation rewrites only `sites`."""
    return msgspec.structs.replace(entry, sites=sites, binary=entry.binary and bool(sites))


def _placeholder(site: Site) -> bytes:
    if site.length == PREFIX_LENGTH:
        return sandbox_prefix(site.package).encode()
    return padded_prefix(site.length)


def _value(site: Site, entry: Entry, values: Mapping[str, str]) -> bytes:
    value = os.fsencode(values[site.package])
    # Slashes rather than NULs, since compilers fold the lengths of strings into code.
    return value.ljust(site.length, b"/") if entry.binary else value


def _chunks(file: BinaryIO, count: int) -> Iterator[bytes]:
    while count > 0 and (chunk := file.read(min(count, _CHUNK))):
        count -= len(chunk)
        yield chunk
