"""Find why two of clang's offload bundles, which hold code for several GPU targets, differ."""

import itertools
import struct
import zlib
from collections.abc import Iterator

import zstandard

from store.audit.causes.kinds_of_cause import MOST_FINDINGS, Data, Finding, Inspect, best, inside

PLAIN, COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
# After the magic, the version and the method: the whole size, the unpacked size, and a hash.
_HEADERS = {2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_ENTRY = struct.Struct("<QQQ")
_MOST_UNPACKED = 1 << 30


def compare_bundles(old: Data, new: Data, inspect: Inspect) -> list[Finding]:
    """Find why two sequences of clang offload bundles (GPU code) differ.

    `inspect` is called to compare each pair of code objects in them.
    """
    findings: list[Finding] = []
    pairs = itertools.zip_longest(_bundles(old), _bundles(new), fillvalue=b"")
    for number, (before, after) in enumerate(pairs, 1):
        ours, theirs = (_objects(b) if b and before != after else {} for b in (before, after))
        for target in {**ours, **theirs}:
            if (a := ours.get(target, b"")) != (b := theirs.get(target, b"")):
                findings += inside("gpu-code", f"bundle {number}, {target}", inspect("", a, b))
        if len(findings) >= MOST_FINDINGS:
            break
    return best(findings)


def _bundles(data: Data) -> Iterator[bytes]:
    start = 0
    while start < len(data):
        if data[start : start + len(PLAIN)] == PLAIN:
            size = max(offset + length for _, offset, length in _entries(data, start))
        elif data[start : start + len(COMPRESSED)] == COMPRESSED:
            size = _HEADERS[data[start + 4]].unpack_from(data, start)[0]
        else:
            size = 0
        if size:
            yield data[start : start + size]
        # Bundles are aligned, with zeros between them.
        start += size or 1
        while start < len(data) and not data[start]:
            block = data[start : start + 4096]
            start += len(block) - len(block.lstrip(b"\0"))


def _entries(data: Data, start: int) -> Iterator[tuple[str, int, int]]:
    at = start + len(PLAIN) + 8
    for _ in range(int.from_bytes(data[at - 8 : at], "little")):
        offset, size, length = _ENTRY.unpack_from(data, at)
        at += _ENTRY.size + length
        yield data[at - length : at].decode(errors="replace"), offset, size


def _objects(bundle: bytes) -> dict[str, bytes]:
    if bundle.startswith(COMPRESSED):
        packed = bundle[_HEADERS[bundle[4]].size :]
        if bundle[6]:
            bundle = zstandard.ZstdDecompressor().stream_reader(packed).read(_MOST_UNPACKED)
        else:
            bundle = zlib.decompressobj().decompress(packed, _MOST_UNPACKED)
    return {name: bundle[offset : offset + size] for name, offset, size in _entries(bundle, 0)}
