"""Read an ELF file's libraries and search path, and overwrite its RUNPATH without growing it."""

import mmap
import os
import re
import struct
from collections.abc import Iterator

import msgspec

from store.base.disk import mapped, read_head
from store.base.elf_sections import sections

# 64 bits and little-endian.
_IDENT = b"\x7fELF\x02\x01"
_ET_EXEC, _ET_DYN = 2, 3
_SYMBOL_NAME = struct.Struct("<I20x")
# See elf(5). Of a segment: its type, offset, address and size in the file.
_SEGMENT_TABLE = struct.Struct("<32xQ14xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ")
_TAG = struct.Struct("<qQ")
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 5, 14, 15, 29
_SHT_DYNSYM = 11
_DT_VERNEED, _DT_VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
# Of a needed file: how many versions, and the offsets of the first and of the next file.
_NEEDED_FILE = struct.Struct("<2xH4xII")
# Of a needed version: its flags, its name, and the offset of the next.
_NEEDED_VERSION = struct.Struct("<4xH2xII")
_WEAK = 2
_GLIBC_OF_FEATURE = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
# The `e_machine` of NVIDIA's GPUs, AMD's GPUs and BPF. No dynamic loader reads their files.
_NOT_PROCESSORS = (190, 224, 247)


class Elf(msgspec.Struct, frozen=True):
    is_program: bool
    needed: tuple[str, ...]
    search: tuple[str, ...]
    # The highest glibc symbol version that it needs, weak ones aside.
    glibc: tuple[int, ...]


def read_elf(path: str, machine: int) -> Elf | None:
    """Parse the executable or shared library `path`. Return None unless it is one for `machine`."""
    if not _is_for(read_head(path, 20), machine):
        return None
    with mapped(path) as data:
        try:
            return _parse(data)
        except (struct.error, ValueError, LookupError, OverflowError):
            return None


def is_foreign(path: str, machine: int) -> bool:
    """Return whether `path` is a program or shared library for another processor than `machine`."""
    head = read_head(path, 20)
    if len(head) < 20 or not head.startswith(b"\x7fELF"):
        return False
    kind, its = struct.unpack_from(">HH" if head[5] == 2 else "<HH", head, 16)
    return kind in (_ET_EXEC, _ET_DYN) and its not in _NOT_PROCESSORS and not _is_for(head, machine)


def _is_for(head: bytes, machine: int) -> bool:
    loadable = (struct.pack("<HH", kind, machine) for kind in (_ET_EXEC, _ET_DYN))
    return head.startswith(_IDENT) and head[16:20] in loadable


class _Dynamic:
    """The dynamic section of a file, parsed by hand as pyelftools takes a hundred times as long."""

    def __init__(self, data: mmap.mmap) -> None:
        table, size, count = _SEGMENT_TABLE.unpack_from(data)
        self.segments = [_SEGMENT.unpack_from(data, table + size * n) for n in range(count)]
        self.tags: list[tuple[int, int]] = []
        for kind, offset, _, length in self.segments:
            if kind == _PT_DYNAMIC and length:
                while (tag := _TAG.unpack_from(data, offset + _TAG.size * len(self.tags)))[0]:
                    self.tags.append(tag)

    def values(self, *kinds: int) -> list[int]:
        return [value for kind, value in self.tags if kind in kinds]

    def offset_of(self, tag: int) -> int:
        """Return the place in the file of the address that `tag` holds."""
        wanted = self.values(tag)[-1]
        offsets: list[int] = [
            offset + wanted - address
            for kind, offset, address, length in self.segments
            if kind == _PT_LOAD and address <= wanted < address + length
        ]
        return max(offsets)


def _parse(data: mmap.mmap) -> Elf:
    dynamic = _Dynamic(data)
    tags, offset_of = dynamic.tags, dynamic.offset_of

    def text(index: int) -> str:
        start = offset_of(_DT_STRTAB) + index
        return os.fsdecode(data[start : data.find(b"\0", start)])

    def texts(*kinds: int) -> Iterator[str]:
        return map(text, dynamic.values(*kinds))

    files = min(dict(tags).get(_DT_VERNEEDNUM, 0), len(tags))
    versions = map(text, _needed_versions(data, offset_of(_DT_VERNEED), files) if files else ())
    glibc = (re.fullmatch(r"GLIBC_(\d+(?:\.\d+)*)", _GLIBC_OF_FEATURE.get(v, v)) for v in versions)
    return Elf(
        is_program=bool(tags) and any(segment[0] == _PT_INTERP for segment in dynamic.segments),
        needed=tuple(texts(_DT_NEEDED)),
        search=tuple(filter(None, ":".join(texts(_DT_RPATH, _DT_RUNPATH)).split(":"))),
        glibc=max((tuple(map(int, found[1].split("."))) for found in glibc if found), default=()),
    )


def _needed_versions(data: mmap.mmap, at: int, files: int) -> Iterator[int]:
    for _ in range(files):
        count, version_at, next_file = _NEEDED_FILE.unpack_from(data, at)
        for _ in range(count):
            flags, name, step = _NEEDED_VERSION.unpack_from(data, at + version_at)
            if not flags & _WEAK:
                yield name
            version_at += step
        at += next_file


def overwrite_search_path(path: str, text: str) -> bool:
    """Overwrite the file's RUNPATH or RPATH with `text`. Return False if `text` does not fit."""
    new = os.fsencode(text)
    with mapped(path) as data:
        dynamic = _Dynamic(data)
        starts = set(dynamic.values(_DT_RUNPATH, _DT_RPATH))
        if len(starts) != 1:
            return False
        (start,), table = starts, dynamic.offset_of(_DT_STRTAB)
        end = data.find(b"\0", table + start) - table
        # Linkers let a name share the tail of a longer string, so the tail may not be ours.
        names = dynamic.values(_DT_NEEDED, _DT_SONAME)
        for part in sections(data):
            if part.kind == _SHT_DYNSYM:
                names += [name for (name,) in _SYMBOL_NAME.iter_unpack(data[part.start : part.end])]
    room = min([end + 1, *(name for name in names if start <= name < end)]) - start
    if len(new) >= room:
        return False
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), new.ljust(room, b"\0"), table + start)
    return True
