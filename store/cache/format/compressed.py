"""A cache's unsigned objects that grow with the cache, and so are compressed JSON."""

import contextlib
from typing import TypeVar

import msgspec
import zstandard

from store.cache.errors import damaged
from store.cache.format.records import decode_versioned, require_no_web_page
from store.cache.transports.transport import Transport, Writable

_MAX_SIZE = 512 << 20
_T = TypeVar("_T")


def read_compressed(cache: Transport, name: str, kind: type[_T]) -> _T | None:
    """None if there is no such object. Raises CacheError if it is damaged."""
    if (data := cache.read(name, _MAX_SIZE)) is None:
        return None
    require_no_web_page(data, label := f"{cache.label}/{name}")
    with contextlib.suppress(zstandard.ZstdError):
        if 0 < zstandard.frame_content_size(data) <= _MAX_SIZE:
            return decode_versioned(zstandard.decompress(data), kind, label)
    raise damaged(label, "it cannot be decompressed")


def write_compressed(cache: Writable, name: str, content: msgspec.Struct) -> None:
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    cache.write(name, compressor.compress(msgspec.json.encode(content)))
