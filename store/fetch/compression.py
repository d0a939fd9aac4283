"""Decompress gzip, bzip2, xz and zstd streams. Reading a truncated or corrupt one raises."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from typing import IO, Any

import zstandard

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE = b"\x2a\x4d\x18"


def decompressed(stream: IO[bytes]) -> Any:
    """Return a reader that decompresses `stream`, or `stream` itself if it is not compressed."""
    start = stream.tell()
    magic = stream.read(6)
    stream.seek(start)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if magic.startswith(b"BZh") and magic[4:] == b"1A":
        return bz2.BZ2File(stream)
    if magic.startswith((b"\xfd7zXZ\0", b"]\0\0")):
        return lzma.LZMAFile(stream)
    if magic.startswith(_ZSTD_MAGIC) or magic[1:4] == _ZSTD_SKIPPABLE:
        decompressor: Any = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        return decompressor.stream_reader(_ZstdFrames(stream), read_across_frames=True)
    return stream


class _ZstdFrames:
    """Passes a zstd stream on, but raises if a frame is truncated, which zstandard would ignore."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._pieces = self._frames()

    def read(self, _: int) -> bytes:
        return next(self._pieces, b"")

    def _frames(self) -> Iterator[bytes]:
        while first := self._stream.read(1):
            start = first + self._take(4)
            if start[1:4] == _ZSTD_SKIPPABLE:
                size = int.from_bytes(start[4:] + self._take(3), "little")
                while size:
                    size -= len(self._take(min(size, 1 << 20)))
            elif start.startswith(_ZSTD_MAGIC):
                yield start + self._take(zstandard.frame_header_size(start) - len(start))
                yield from self._blocks()
                if start[4] & 4:
                    yield self._take(4)  # The checksum.
            else:
                raise zstandard.ZstdError("something else follows the zstd stream")

    def _blocks(self) -> Iterator[bytes]:
        is_last = False
        while not is_last:
            fields = int.from_bytes(header := self._take(3), "little")
            is_last, is_one_byte = bool(fields & 1), fields >> 1 & 3 == 1
            yield header + self._take(1 if is_one_byte else fields >> 3)

    def _take(self, size: int) -> bytes:
        if len(data := self._stream.read(size)) < size:
            raise EOFError("the zstd stream is cut short")
        return data
