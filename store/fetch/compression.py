"""Read compressed streams. One that is cut short or fails its checksum raises when it is read."""

import bz2
import gzip
import io
import lzma
from collections.abc import Iterator
from typing import IO, Any

import zstandard

# zstd expands up to 32,768 times, so this bounds what one call can return.
_ZSTD_PIECE = 1024


def decompressed(stream: IO[bytes]) -> Any:
    """`stream` from where it stands, through the decompressor that its first bytes ask for."""
    start = stream.tell()
    magic = stream.read(6)
    stream.seek(start)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if magic.startswith(b"BZh") and magic[4:] == b"1A":
        return bz2.BZ2File(stream)
    if magic.startswith((b"\xfd7zXZ\0", b"]\0\0")):
        return lzma.LZMAFile(stream)
    if magic.startswith(b"\x28\xb5\x2f\xfd") or magic[1:4] == b"\x2a\x4d\x18":
        return io.BufferedReader(_Chunks(_zstd_chunks(stream)), 1 << 16)
    return stream


def _zstd_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own stream reader takes a cut frame for the end of the data."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
    frame = decompressor.decompressobj()
    while block := stream.read(1 << 18):
        for start in range(0, len(block), _ZSTD_PIECE):
            piece = block[start : start + _ZSTD_PIECE]
            while piece:
                if frame.eof:
                    frame = decompressor.decompressobj()
                if chunk := frame.decompress(piece):
                    yield chunk
                piece = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("the zstd stream is cut short")


class _Chunks(io.RawIOBase):
    """Chunks of bytes, none of them empty, as a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count
