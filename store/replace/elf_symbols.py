"""Read the symbols that an ELF file gives and takes. See elf(5), and the LSB for their versions.

They are parsed by hand, as pyelftools takes a hundred times as long.
"""

import mmap
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from store.base.disk import mapped
from store.base.elf_sections import Section, sections

# A symbol's name, its binding and type, its section, and its size.
_SYMBOL = struct.Struct("<IBxH8xQ")
# A relocation's type and symbol.
_RELOCATION = struct.Struct("<8xII8x")
# A defined version's flags, its number, and the offsets of its name's record and of the next one.
_DEFINED = struct.Struct("<2xHH6xII")
# A needed file's count of versions, its name, and the offsets of its first version and the next.
_NEEDED_FILE = struct.Struct("<2xHIII")
# A needed version's flags, its number, its name, and the offset of the next.
_NEEDED = struct.Struct("<4xHHII")
_SHT_RELA, _SHT_VERDEF, _SHT_VERNEED, _SHT_VERSYM = 4, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_LOCAL, _GLOBAL, _WEAK = 0, 1, 2
_OBJECT, _FUNCTION, _TLS = 1, 2, 6
_BASE_VERSION, _WEAK_VERSION, _HIDDEN = 1, 2, 0x8000
# Up to this number, a version also serves what was linked before the library had versions.
_FIRST_VERSION = 2
# R_X86_64_COPY and R_AARCH64_COPY.
_COPY = (5, 1024)


class Definition(NamedTuple):
    version: str
    # Whether it serves a use that names no version.
    is_default: bool
    # The size of data, or None for code.
    size: int | None


class Use(NamedTuple):
    name: str
    version: str
    is_weak: bool

    def __str__(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


class Symbols(NamedTuple):
    """What the dynamic loader reads of a file. `needed_versions` pairs library and version."""

    definitions: dict[str, list[Definition]]
    versions: set[str]
    uses: list[Use]
    needed_versions: list[tuple[str, str]]

    def find(self, use: Use) -> Definition | None:
        """Return the definition that the loader would take from this file for `use`, or None."""
        for one in self.definitions.get(use.name, ()):
            if one.version == use.version or (one.is_default and not (one.version and use.version)):
                return one
        return None


def dynamic_symbols(path: str) -> Symbols | None:
    """Return the dynamic symbols of the file `path`, or None if they cannot be read."""
    with mapped(path) as data:
        try:
            return _parse(data, sections(data))
        except (struct.error, LookupError, ValueError):
            return None


def defined_functions(path: str, only_global: bool) -> set[tuple[bytes, int]] | None:
    """Return the name and size of each function in an ELF file or a static library.

    Returns None if the file has been stripped.
    """
    with mapped(path) as data:
        parts = sections(data)
        tables, texts = ([p for p in parts if p.name == name] for name in (b".symtab", b".strtab"))
        found = {
            (_text(data, strings, name), size)
            for table, strings in zip(tables, texts, strict=False)
            for name, info, section, size in _SYMBOL.iter_unpack(data[table.start : table.end])
            if section and info & 15 == _FUNCTION and (info >> 4 == _GLOBAL or not only_global)
        }
    return found if tables else None


def _text(data: mmap.mmap, strings: Section, offset: int) -> bytes:
    return data[strings.start + offset : data.find(b"\0", strings.start + offset)]


def _parse(data: mmap.mmap, parts: list[Section]) -> Symbols:
    by_name = {part.name: part for part in parts}
    table, strings = by_name[b".dynsym"], by_name[b".dynstr"]

    def text(offset: int) -> str:
        return os.fsdecode(_text(data, strings, offset))

    def contents(kind: int) -> bytes:
        return b"".join(data[p.start : p.end] for p in parts if p.kind == kind and p.loaded)

    own = {number: text(name) for number, name in _defined_versions(contents(_SHT_VERDEF))}
    needed = list(_needed_versions(contents(_SHT_VERNEED)))
    versions = own | {number: text(name) for _, _, number, name in needed}
    numbers = memoryview(contents(_SHT_VERSYM)).cast("H")
    # A program has its own copy of a library's data, which the loader fills. So that is a use.
    relocations = contents(_SHT_RELA) if b".interp" in by_name else b""
    copied = {symbol for kind, symbol in _RELOCATION.iter_unpack(relocations) if kind in _COPY}
    definitions, uses = defaultdict(list), []
    for index, row in enumerate(_SYMBOL.iter_unpack(data[table.start : table.end])):
        name, info, section, size = row
        if info >> 4 == _LOCAL:
            continue
        number = numbers[index] if numbers else 0
        version = versions.get(number & ~_HIDDEN, "")
        if not section or index in copied:
            uses.append(Use(text(name), version, info >> 4 == _WEAK))
        else:
            is_default = not number & _HIDDEN or number & ~_HIDDEN <= _FIRST_VERSION
            size = size if info & 15 in (_OBJECT, _TLS) else None
            definitions[text(name)].append(Definition(version, is_default, size))
    strong = [(text(file), text(name)) for file, flags, _, name in needed if flags != _WEAK_VERSION]
    return Symbols(dict(definitions), set(own.values()), uses, strong)


def _defined_versions(data: bytes) -> Iterator[tuple[int, int]]:
    """Yield the number of each version, and the offset of its name."""
    at, step = 0, len(data)
    while step:
        flags, number, name_at, step = _DEFINED.unpack_from(data, at)
        if not flags & _BASE_VERSION:
            yield number, struct.unpack_from("<I", data, at + name_at)[0]
        at += step


def _needed_versions(data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """Yield each version's file, flags, number and name. The two texts are given as offsets."""
    at, step = 0, len(data)
    while step:
        count, file, version_at, step = _NEEDED_FILE.unpack_from(data, at)
        for _ in range(count):
            flags, number, name, next_version = _NEEDED.unpack_from(data, at + version_at)
            yield file, flags, number & ~_HIDDEN, name
            version_at += next_version
        at += step
