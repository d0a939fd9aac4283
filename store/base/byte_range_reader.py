"""Read a stretch of bytes inside something larger as if it were a file."""

import io
import os
from collections.abc import Callable
from typing import Any


class FilePart(io.RawIOBase):
    """A read-only file over the `size` bytes from `start` on, read by `read_at(count, offset)`."""

    def __init__(self, read_at: Callable[[int, int], bytes], start: int, size: int) -> None:
        self._read_at, self._start, self._size, self._at = read_at, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        data = self._read_at(count, self._start + self._at)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
