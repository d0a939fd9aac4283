"""List the sections of an ELF file, or of all the objects in a static library.

The headers are parsed by hand, as a library can have a million sections and pyelftools is slow.
"""

import contextlib
import mmap
import struct
from typing import NamedTuple

from store.base import ar_archives

# See elf(5). Only files of 64 bits and little-endian are read.
_IDENT = b"\x7fELF\x02\x01"
# The offset of the section headers, their count, and the number of the section with their names.
_TABLE = struct.Struct("<40xQ12xHH")
# A section's name, type, flags, offset, size and link.
_HEADER = struct.Struct("<IIQ8xQQI20x")
_SHT_NULL, _SHT_NOBITS = 0, 8
_SHF_ALLOC, _SHF_COMPRESSED = 0x2, 0x800
_SHN_XINDEX = 0xFFFF
_COMPRESSION_HEADER, _OLD_COMPRESSION_HEADER = 24, 12
GCC_LTO = (b".gnu.lto_", b".gnu.offload_lto_")


class Section(NamedTuple):
    """A section and its place in the whole file. A program has the `loaded` ones in its memory."""

    name: bytes
    kind: int
    start: int
    end: int
    loaded: bool
    # Where its zlib or zstd stream starts, or 0 if it is not compressed.
    packed_at: int


def sections(data: bytes | mmap.mmap) -> list[Section]:
    """Return the sections of `data` that hold bytes. Any other or damaged file has none."""
    found = []
    with contextlib.suppress(ValueError, LookupError, OverflowError, struct.error):
        starts = [0]
        if data[: len(ar_archives.MAGIC)] == ar_archives.MAGIC:
            starts = [
                entry.start for entry in ar_archives.entries(lambda size, at: data[at : at + size])
            ]
        for start in starts:
            if data[start : start + len(_IDENT)] == _IDENT:
                found += _of_object(data, start)
    return found


def _of_object(data: bytes | mmap.mmap, base: int) -> list[Section]:
    table, count, names_number = _TABLE.unpack_from(data, base)
    if not table:
        return []
    # Numbers that are too large for the file's header stand in that of section 0.
    *_, large_count, large_number = _HEADER.unpack_from(data, table := base + table)
    headers = list(_HEADER.iter_unpack(data[table : table + _HEADER.size * (count or large_count)]))
    names = base + headers[large_number if names_number == _SHN_XINDEX else names_number][3]
    found = []
    for name_at, kind, flags, offset, size, _ in headers:
        if kind in (_SHT_NULL, _SHT_NOBITS) or not size:
            continue
        name, start = data[names + name_at : data.find(b"\0", names + name_at)], base + offset
        packed_at = 0
        if flags & _SHF_COMPRESSED:
            packed_at = start + _COMPRESSION_HEADER
        elif name.startswith(b".zdebug"):
            packed_at = start + _OLD_COMPRESSION_HEADER
        elif name.startswith(GCC_LTO) and data[start : start + 1] in (b"\x78", b"\x28"):
            packed_at = start
        found.append(Section(name, kind, start, start + size, bool(flags & _SHF_ALLOC), packed_at))
    return found
