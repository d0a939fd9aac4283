"""Recognise the format of two versions of a file, and compare them by that format."""

import contextlib
import os
from functools import partial

from store.audit.causes import archive_differences, offload_bundles
from store.audit.causes.binary_differences import compare_raw
from store.audit.causes.elf_differences import compare_elf
from store.audit.causes.kinds_of_cause import Data, Finding, Inspect, inside
from store.base.disk import mapped

_MOST_DEPTH = 8
_CUDA_FATBIN = b"\x50\xed\x55\xba"
# PEP 552: the magic number, flags, and then a time and a size, or a hash.
_BYTECODE_HEADER = 16


def examine(name: str, audited: str, rebuilt: str) -> list[Finding]:
    """Return the likely causes of the difference between two builds of the file `name`."""
    with _mapped(audited) as old, _mapped(rebuilt) as new:
        return compare(name, old, new)


def compare(name: str, old: Data, new: Data, depth: int = 0) -> list[Finding]:
    findings = []
    # A package may hold anything that begins like a known format, and parsers fail in many ways.
    with contextlib.suppress(Exception):
        if depth < _MOST_DEPTH:
            findings = _by_format(name, old, new, partial(compare, depth=depth + 1))
    return findings or compare_raw(old, new)


def _by_format(name: str, old: Data, new: Data, inspect: Inspect) -> list[Finding]:
    def begin(*magics: bytes) -> bool:
        return old[:32].startswith(magics) and new[:32].startswith(magics)

    if begin(b"\x7fELF"):
        return compare_elf(old, new, inspect)
    if begin(offload_bundles.PLAIN, offload_bundles.COMPRESSED):
        return offload_bundles.compare_bundles(old, new, inspect)
    if begin(_CUDA_FATBIN):
        return inside("gpu-code", "CUDA fat binary", compare_raw(old, new))
    if name.endswith(".pyc") and old[2:4] == new[2:4] == b"\r\n":
        return inside("bytecode", "", _bytecode(old, new))
    if (read := archive_differences.reader_of(old)) and read is archive_differences.reader_of(new):
        return archive_differences.compare_archives(read, old, new, inspect)
    for magic in filter(begin, archive_differences.COMPRESSIONS):
        return archive_differences.compare_compressed(magic, name, old, new, inspect)
    return []


def _bytecode(old: Data, new: Data) -> list[Finding]:
    findings = []
    if not old[4] and not new[4] and old[8:12] != new[8:12]:
        times = (str(int.from_bytes(data[8:12], "little")) for data in (old, new))
        findings.append(Finding(("time",), ("the time of its source",), *times))
    before, after = old[_BYTECODE_HEADER:], new[_BYTECODE_HEADER:]
    if before != after:
        findings += inside(None, "code", compare_raw(before, after))
    return findings or compare_raw(old, new)


def _mapped(path: str) -> contextlib.AbstractContextManager[Data]:
    return mapped(path) if os.path.getsize(path) else contextlib.nullcontext(b"")
