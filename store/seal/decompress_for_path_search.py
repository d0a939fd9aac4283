"""Unpack the compressed or encoded text in a built file, so that it can be searched for paths."""

import bz2
import contextlib
import enum
import gzip
import lzma
import mmap
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import zstandard

from store.base.elf_sections import GCC_LTO, Section
from store.objects.embedded_prefixes import PREFIX_LENGTH

_ZSTD = b"\x28\xb5\x2f\xfd"
_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    _ZSTD: zstandard.open,
}
_PAYLOAD = re.compile(rb"\n(%s)" % b"|".join(map(re.escape, _OPENERS)))
# A file may only look like an archive, or be a test's damaged one.
_UNREADABLE = (
    *(OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError),
)
_CHUNK = 1 << 20
_LONGEST_PATH = 2 * PREFIX_LENGTH
_DEBUG_TEXT = re.compile(rb"debug_(?:str|line|line_str)(?:\.dwo)?$")
# gcc writes a string's length before it, and its working directory before a relative source name.
_GCC_NOT_TEXT = re.compile(
    rb"(?<=\0)[\w.}](?=/)|/build/[^\0]*(?=\0.(?:<built-in>|[^/\0][^\0]*\.[cChfF]\w{0,2})\0)",
    re.DOTALL,
)
_BITCODE = b"BC\xc0\xde"
# LLVM's bitcode writes a character in 7 or 8 bits, or as two groups of 6, at any bit's offset.
_CHARACTER_WIDTHS = (7, 8, 12)


class Hiding(enum.Enum):
    ARCHIVE = "an archive"
    LTO = "code for link-time optimisation"
    DEBUGGING = "compressed debugging data"


def hidden_texts(
    file: str, data: mmap.mmap, sections: Sequence[Section]
) -> Iterator[tuple[Hiding, bytes]]:
    """Yield in pieces the compressed or encoded text in `file`, each with how it was hidden.

    `data` is the file's content, and `sections` are its ELF sections.
    """
    with contextlib.suppress(*_UNREADABLE):
        for stream in _archived_streams(file, data):
            tail = b""
            for chunk in iter(partial(stream.read, _CHUNK), b""):
                # In a manual page, a hyphen has a backslash before it.
                yield Hiding.ARCHIVE, (tail + chunk).replace(b"\\-", b"-")
                tail = chunk[-PREFIX_LENGTH:]
    for section in sections:
        if section.packed_at and section.name.startswith(GCC_LTO):
            yield Hiding.LTO, _GCC_NOT_TEXT.sub(b"", section_text(data, section))
        elif section.packed_at and _DEBUG_TEXT.search(section.name):
            yield Hiding.DEBUGGING, section_text(data, section)
    if (start := data.find(_BITCODE, 0)) >= 0:
        for path in _paths_in_bitcode(data, start):
            yield Hiding.LTO, path


def section_text(data: mmap.mmap, section: Section) -> bytes:
    """Return the ELF `section` of the file content `data`, decompressed, or b'' if that fails."""
    if not section.packed_at:
        return data[section.start : section.end]
    packed = data[section.packed_at : section.end]
    with contextlib.suppress(*_UNREADABLE):
        if packed.startswith(_ZSTD):
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            return reader.read()
        return zlib.decompress(packed)
    return b""


def _archived_streams(file: str, data: mmap.mmap) -> Iterator[IO[bytes]]:
    head, start = data[:8], 0
    # A jar or a zipapp may start with a script, and so may a compressed payload.
    if head.startswith((b"PK", b"#!", b"JM")) and zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                with archive.open(member) as stream:
                    yield stream
        return
    if head.startswith(b"#!") and (payload := _PAYLOAD.search(data)):
        head, start = payload[1], payload.start(1)
    if opener := next((o for magic, o in _OPENERS.items() if head.startswith(magic)), None):
        with open(file, "rb") as packed:
            packed.seek(start)
            with opener(packed) as stream:
                yield stream


def _paths_in_bitcode(data: mmap.mmap, start: int) -> Iterator[bytes]:
    """Yield the text after each /store/ and /build/ in the LLVM bitcode in `data`, from `start`."""
    for width in _CHARACTER_WIDTHS:
        for top in (b"/store/", b"/build/"):
            bits = sum(_encoded(code, width) << width * n for n, code in enumerate(top))
            # Whole bytes at a byte's offset are plain text, and so can be rewritten.
            for shift in range(1 if width == 8 else 0, 8):
                # The first and the last byte also hold bits of their neighbours.
                inner = (bits << shift).to_bytes(16, "little")[1 : (width * len(top) + shift) // 8]
                at = start
                while (at := data.find(inner, at + 1)) >= 0:
                    stretch = data[at - 1 : at + _LONGEST_PATH * width // 8]
                    yield _decoded(int.from_bytes(stretch, "little") >> shift, width)


def _encoded(code: int, width: int) -> int:
    # The first group has the low five bits, and a bit which says that another group follows.
    return (code & 31) | 32 | (code >> 5) << 6 if width == 12 else code


def _decoded(bits: int, width: int) -> bytes:
    codes = [bits >> width * n & (1 << width) - 1 for n in range(_LONGEST_PATH)]
    if width == 12:
        codes = [(code & 31) | (code >> 6 & 7) << 5 if code & 32 else 0 for code in codes]
    return bytes(codes).partition(b"\0")[0]
