"""The list of a cache's records and notes, for web servers, which list no directories."""

import contextlib

import msgspec
import zstandard

from store.cache.errors import CacheError, damaged, unless_damaged
from store.cache.records import FORMAT, decode_versioned
from store.cache.transport import Transport, Writable
from store.objects.manifest import Record

CONTENTS_FILE = "store-contents.json.zst"
FOLDERS = ("names", "paths", "pushes", "recipes", "sources", "verdicts")
_MAX_SIZE = 512 << 20


class _Contents(Record, frozen=True):
    format: int
    objects: dict[str, float]


def list_objects(cache: Transport) -> dict[str, float]:
    """The name of each record and note. A `signer` note has its time, and all others 0."""
    if isinstance(cache, Writable):
        found = (item for folder in FOLDERS for item in cache.times(folder).items())
        # Only a user's own file can have another name, and JSON could not hold every one.
        return {n: time * n.endswith("/signer") for n, time in sorted(found) if n.isascii()}
    if (listed := _read(cache)) is None:
        raise CacheError(
            "no-listing",
            f"{cache.label} cannot be listed, and has no {CONTENTS_FILE}",
            "give its directory or bucket instead; any push or prune writes that file",
        )
    return listed


def write_contents(cache: Writable) -> None:
    """Each writer lists again after it has written, so the last one leaves the truth."""
    written = None
    with unless_damaged():
        written = _read(cache)
    while (objects := list_objects(cache)) != written:
        data = msgspec.json.encode(_Contents(FORMAT, written := objects))
        cache.write(CONTENTS_FILE, zstandard.compress(data))


def _read(cache: Transport) -> dict[str, float] | None:
    if (data := cache.read(CONTENTS_FILE, _MAX_SIZE)) is None:
        return None
    label = f"{cache.label}/{CONTENTS_FILE}"
    with contextlib.suppress(zstandard.ZstdError):
        if 0 < zstandard.frame_content_size(data) <= _MAX_SIZE:
            return decode_versioned(zstandard.decompress(data), _Contents, label).objects
    raise damaged(label, "it cannot be decompressed")
