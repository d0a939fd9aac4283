"""Find paths of the sandbox that stay in a built file and cannot be rewritten later."""

import bz2
import gzip
import lzma
import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import msgspec
import zstandard

from derivations.tree import Entry, Tree
from store.base.units import first_few
from store.objects.sites import PREFIX_LENGTH, sandbox_prefix
from store.seal.output import Output, is_listed

_OPENERS: dict[bytes, Callable[[str], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError),
)
_CHUNK = 1 << 20
# No program opens a path that it read there.
_FOR_PEOPLE = ("share/man", "share/info", "share/doc", "man")
_ONLY_IN_BUILDS = re.compile(rb"/(?:build/(?:src|home)|store/bin)(?:/[^\s\0\"':;)]*)?(?![\w.-])")
# Assertions and debugging data name these, and nothing opens them.
_SOURCE = re.compile(rb".*\.(?:c|cc|cpp|cxx|c\+\+|cuh?|hip|h|hh|hpp|inc|[fF](?:9\d)?|rs|go|S)")
_DEBUGGING = b"\0.debug_str\0"


def check_leftovers(output: Output, tree: Tree) -> Tree:
    """Check the output for such paths. Return `tree` without the sites that lie in archives.

    Raises StoreError where a program would get a package's sandbox prefix. Warns of the rest.
    """
    packages = [output.derivation.name, *output.closure]
    in_build: list[str] = []
    for name, entry in tree.items():
        if not entry.size or entry.kind not in ("file", "exec"):
            continue
        file, listed = (
            f"{output.folder}/{name}",
            is_listed(name, output.derivation.seal.keep_prefixes),
        )
        with open(file, "rb") as stream, mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as data:
            if problem := _packed_prefix(file, data, packages):
                tree[name] = msgspec.structs.replace(entry, sites=(), binary=False)
            problem = problem or _altered_prefix(data, entry, packages)
            if not listed and _names_the_build(data):
                in_build.append(name)
        if problem and not listed:
            if not is_listed(name, _FOR_PEOPLE):
                hint = (
                    "have the program find the path at run time, or give it room for "
                    f"{PREFIX_LENGTH} bytes; if it is never opened, list the file under "
                    "[seal] keep-prefixes"
                )
                raise output.error("leftover-prefix", f"{name} {problem}", hint)
            output.warn(f"{output.derivation.name}: {name} {problem}")
    if in_build:
        output.warn(
            f"{output.derivation.name}: a path under /build or /store/bin, which is there only "
            f"at build time, stays in {first_few(in_build)}"
        )
    return tree


def _packed_prefix(file: str, data: mmap.mmap, packages: list[str]) -> str:
    try:
        for stream in _packed_streams(file, data[:8]):
            tail = b""
            for chunk in iter(partial(stream.read, _CHUNK), b""):
                # In a manual page, a hyphen has a backslash before it.
                text = (tail + chunk).replace(b"\\-", b"-")
                for name in re.findall(rb"/store/pkg/([\w.+-]+)/__", text):
                    if (package := os.fsdecode(name)) in packages:
                        return (
                            f"is an archive with the prefix of {package}, which can't be rewritten"
                        )
                tail = chunk[-PREFIX_LENGTH:]
    except _UNREADABLE:
        # It only looks like an archive, or is a test's damaged one.
        pass
    return ""


def _packed_streams(file: str, head: bytes) -> Iterator[IO[bytes]]:
    if opener := next((o for magic, o in _OPENERS.items() if head.startswith(magic)), None):
        with opener(file) as stream:
            yield stream
    # A jar or a zipapp may start with a script.
    elif head.startswith((b"PK", b"#!", b"JM")) and zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    yield stream


def _altered_prefix(data: mmap.mmap, entry: Entry, packages: list[str]) -> str:
    whole = {site.offset for site in entry.sites}
    for at in _offsets(data, b"/store/pkg/"):
        found = re.match(rb"/store/pkg/([\w.+-]+)/_", data[at : at + PREFIX_LENGTH])
        if found and at not in whole and (package := os.fsdecode(found[1])) in packages:
            return f"holds the prefix of {package} cut short, as by a string of fixed length"
    for encoding in ("utf-16-le", "utf-32-le"):
        if data.find(sandbox_prefix(packages[0])[:32].encode(encoding), 0) >= 0:
            return f"holds the prefix of {packages[0]} in wide characters"
    return ""


def _names_the_build(data: mmap.mmap) -> bool:
    for start in (b"/build/", b"/store/bin/"):
        for at in _offsets(data, start):
            found = _ONLY_IN_BUILDS.match(data, at)
            inside_a_path = at and re.match(rb"[\w.}]", data[at - 1 : at])
            if found and not inside_a_path and not _SOURCE.fullmatch(found[0]):
                return data.find(_DEBUGGING, 0) < 0
    return False


def _offsets(data: mmap.mmap, text: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(text, at + 1)) >= 0:
        yield at
