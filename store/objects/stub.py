"""Stubs: tiny ELF programs that take a program's name and start it. See templates/stub-*.s."""

import os
import re
import struct

from derivations.processors import PROCESSORS, ProcessorName
from store.base.templates import render

# The unused end of an ELF file's first 16 bytes tells a stub, to us and to launch.sh.
STUB_START = b"\x7fELF\x02\x01\x01\0\0\0store\n"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_ET_DYN, _PT_LOAD, _PT_GNU_STACK = 3, 1, 0x6474E551


def stub_code(processor: ProcessorName) -> bytes:
    lines = re.findall(r"(?m)^(?:#|//)= (\w+)", render("objects", f"stub-{processor}.s").decode())
    return bytes.fromhex("".join(lines))


def stub(text: str, processor: ProcessorName) -> bytes:
    """Return a program that runs `text`: sh code, or /NAME for a file in its own directory."""
    cpu = PROCESSORS[processor]
    body = stub_code(processor) + os.fsencode(text) + b"\0"
    entry = _HEADER.size + 2 * _SEGMENT.size
    end = entry + len(body)
    sizes = (_HEADER.size, _SEGMENT.size, 2, 0, 0, 0)
    return (
        _HEADER.pack(STUB_START, _ET_DYN, cpu.elf_machine, 1, entry, _HEADER.size, 0, 0, *sizes)
        + _SEGMENT.pack(_PT_LOAD, 0b101, 0, 0, 0, end, end, cpu.page_size)
        + _SEGMENT.pack(_PT_GNU_STACK, 0b110, 0, 0, 0, 0, 0, 16)
        + body
    )
