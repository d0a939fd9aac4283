"""Read what an ELF file needs, and overwrite its RUNPATH in place. No ELF file ever grows."""

import mmap
import os
import struct
from collections.abc import Iterator
from typing import Any

import msgspec

from store.base.disk import read_head

# 64 bits and little-endian; then executables and shared objects for x86-64.
_IDENT = b"\x7fELF\x02\x01"
_LOADABLE = (b"\x02\x00\x3e\x00", b"\x03\x00\x3e\x00")
_SYMBOL_NAME = struct.Struct("<I20x")
# See elf(5). Of a segment: its type, offset, address and size in the file.
_SEGMENT_TABLE = struct.Struct("<32xQ14xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ")
_TAG = struct.Struct("<qQ")
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29


class Elf(msgspec.Struct, frozen=True):
    is_program: bool
    needed: tuple[str, ...]
    search: tuple[str, ...]


def read_elf(path: str) -> Elf | None:
    """None for all that the host's loader would not load: objects, GPU code, other machines'."""
    head = read_head(path, 64)
    if not head.startswith(_IDENT) or head[16:20] not in _LOADABLE:
        return None
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        try:
            return _parse(data)
        except (struct.error, ValueError, LookupError, OverflowError):
            return None


def _parse(data: mmap.mmap) -> Elf:
    """By hand, as pyelftools takes a hundred times as long."""
    table, size, count = _SEGMENT_TABLE.unpack_from(data)
    segments = [_SEGMENT.unpack_from(data, table + size * number) for number in range(count)]
    tags: list[tuple[int, int]] = []
    for kind, offset, _, length in segments:
        if kind == _PT_DYNAMIC and length:
            while (tag := _TAG.unpack_from(data, offset + _TAG.size * len(tags)))[0]:
                tags.append(tag)

    def texts(*kinds: int) -> Iterator[str]:
        for value in (value for kind, value in tags if kind in kinds):
            strings = dict(tags)[_DT_STRTAB]
            start = max(
                offset + strings - address + value
                for kind, offset, address, length in segments
                if kind == _PT_LOAD and address <= strings < address + length
            )
            yield os.fsdecode(data[start : data.find(b"\0", start)])

    return Elf(
        is_program=bool(tags) and any(segment[0] == _PT_INTERP for segment in segments),
        needed=tuple(texts(_DT_NEEDED)),
        search=tuple(filter(None, ":".join(texts(_DT_RPATH, _DT_RUNPATH)).split(":"))),
    )


def overwrite_search_path(path: str, text: str) -> bool:
    """Put `text` where the RUNPATH or RPATH is. False, with nothing changed, if it does not fit."""
    from elftools.elf.elffile import ELFFile

    new = os.fsencode(text)
    with open(path, "r+b") as file:
        elf: Any = ELFFile(file)
        dynamic = next(elf.iter_segments("PT_DYNAMIC"))
        tags = list(dynamic.iter_tags())
        starts = {tag["d_val"] for tag in tags if tag["d_tag"] in ("DT_RUNPATH", "DT_RPATH")}
        if len(starts) != 1:
            return False
        (start,), table = starts, dynamic.get_table_offset("DT_STRTAB")[1]
        end = start + os.pread(file.fileno(), 1 << 20, table + start).index(b"\0")
        # Linkers let a name share the tail of a longer string, so the tail may not be ours.
        names = [tag["d_val"] for tag in tags if tag["d_tag"] in ("DT_NEEDED", "DT_SONAME")]
        for symbols in elf.iter_sections("SHT_DYNSYM"):
            names += [name for (name,) in _SYMBOL_NAME.iter_unpack(symbols.data())]
        room = min([end + 1, *(name for name in names if start <= name < end)]) - start
        if len(new) >= room:
            return False
        os.pwrite(file.fileno(), new.ljust(room, b"\0"), table + start)
    return True
