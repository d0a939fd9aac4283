"""Stubs: tiny ELF programs that take a program's name and start it. See templates/stub.py."""

import os
import struct
from functools import cache

from derivations.recipes.cpu_architectures import PROCESSORS, ProcessorName
from store.base.disk import read_head
from store.base.templates import render

_IDENT = b"\x7fELF\x02\x01\x01\0\0\0"
# It ends a stub's first line, and so tells one to us and to launch.sh.
_MARK = b"store\n"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_ET_DYN, _PT_LOAD, _PT_GNU_STACK = 3, 1, 0x6474E551


def is_stub(path: str) -> bool:
    return is_stub_content(read_head(path, _HEADER.size + _SEGMENT.size))


def is_stub_content(content: bytes) -> bool:
    line, end, _ = content[: _HEADER.size + _SEGMENT.size].partition(b"\n")
    return line.startswith(_IDENT) and (line + end).endswith(_MARK)


@cache
def _code(processor: ProcessorName) -> bytes:
    from store.objects.launch.stub_compiler import compile_stub

    return compile_stub(render("objects", "stub.py").decode(), processor)


def stub(text: str, processor: ProcessorName) -> bytes:
    """Return a tiny ELF program that asks the sh code `text` what to start."""
    cpu = PROCESSORS[processor]
    body = _code(processor) + os.fsencode(text) + b"\0"
    entry = _HEADER.size + 2 * _SEGMENT.size
    end = entry + len(body)
    sizes = (_HEADER.size, _SEGMENT.size, 2, 0, 0, 0)
    # The mark is in a field that nothing uses. The kernel hands no file to qemu that has it in
    # the first 16 bytes, but that is where stored x86-64 stubs have it.
    ident, p_paddr = _IDENT, int.from_bytes(_MARK, "little")
    if processor == "x86_64":
        ident, p_paddr = _IDENT + _MARK, 0
    return (
        _HEADER.pack(ident, _ET_DYN, cpu.elf_machine, 1, entry, _HEADER.size, 0, 0, *sizes)
        + _SEGMENT.pack(_PT_LOAD, 0b101, 0, 0, p_paddr, end, end, cpu.page_size)
        + _SEGMENT.pack(_PT_GNU_STACK, 0b110, 0, 0, 0, 0, 0, 16)
        + body
    )
