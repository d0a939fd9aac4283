"""Read what an ELF file needs, and overwrite its RUNPATH in place. No ELF file ever grows."""

import os
import struct
from typing import Any

import msgspec
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from store.base.disk import read_head

# 64 bits and little-endian; then executables and shared objects for x86-64.
_IDENT = b"\x7fELF\x02\x01"
_LOADABLE = (b"\x02\x00\x3e\x00", b"\x03\x00\x3e\x00")
_SYMBOL_NAME = struct.Struct("<I20x")


class Elf(msgspec.Struct, frozen=True):
    is_program: bool
    needed: tuple[str, ...]
    search: tuple[str, ...]


def read_elf(path: str) -> Elf | None:
    """None for all that the host's loader would not load: objects, GPU code, other machines'."""
    head = read_head(path, 20)
    if not head.startswith(_IDENT) or head[16:] not in _LOADABLE:
        return None
    with open(path, "rb") as file:
        try:
            elf: Any = ELFFile(file)
            segments = {segment["p_type"]: segment for segment in elf.iter_segments()}
            dynamic = segments.get("PT_DYNAMIC")
            tags = list(dynamic.iter_tags()) if dynamic and dynamic["p_filesz"] else []
        except (ELFError, ValueError, OverflowError, AssertionError):
            return None
    search = [getattr(tag, "runpath", None) or getattr(tag, "rpath", "") for tag in tags]
    return Elf(
        is_program="PT_INTERP" in segments and bool(tags),
        needed=tuple(tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"),
        search=tuple(filter(None, ":".join(search).split(":"))),
    )


def overwrite_search_path(path: str, text: str) -> bool:
    """Put `text` where the RUNPATH or RPATH is. False, with nothing changed, if it does not fit."""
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
