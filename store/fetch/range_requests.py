"""Read parts of a large remote file with range requests, and never download all of it."""

import io
import os
from typing import IO

from derivations.url_parsing import Address
from store.base.byte_range_reader import FilePart
from store.context import Context
from store.fetch.downloads import UnavailableError, downloads_for

# The least that one request asks for. A file of only a few such parts is cheaper to download.
_PART_BYTES = 1 << 18


def open_ranges(context: Context, url: Address, sha256: str) -> IO[bytes] | None:
    """Open `url` for seeking and reading. Both raise UnavailableError, and no digest is checked.

    Returns None if the caller should use the download cache: the file is there already, it is local
    or small, or its server takes no ranges.
    """
    downloads = downloads_for(context)
    url = next(downloads.mirrored([url]))
    if url.scheme == "file" or os.path.exists(f"{downloads.directory}/{sha256}"):
        return None
    first = downloads.read_range(url, 0, 1)
    if not first or first[1] < 4 * _PART_BYTES:
        return None

    def read(count: int, start: int) -> bytes:
        if not (part := downloads.read_range(url, start, count)):
            raise UnavailableError("download", url, "it no longer answers range requests")
        return part[0]

    return io.BufferedReader(FilePart(read, 0, first[1]), _PART_BYTES)
