"""The list of a cache's records and notes, for web servers, which list no directories."""

import time

import msgspec
from blake3 import blake3

from store.cache.errors import CacheError, unless_damaged
from store.cache.format.records import FORMAT, read_compressed, read_note, write_compressed
from store.cache.transports.transport import Transport, Writable
from store.objects.manifest import Record

CONTENTS_FILE = "store-contents.json.zst"
# It is written just before the list. A reader so learns that it was given an earlier list.
_DIGEST_FILE = "store-contents.digest"
FOLDERS = ("history", "names", "paths", "pushes", "recipes", "sources", "verdicts")
# Seconds to wait for a writer that is between the two files.
_PAUSES = (0, 0.2, 1)


class _Contents(Record, frozen=True):
    format: int
    objects: dict[str, float]


def list_objects(cache: Transport) -> dict[str, float]:
    """The name of each record and note. A `signer` note has its time, and all others 0.

    Raises CacheError if the cache cannot be listed, or its list is out of date.
    """
    if isinstance(cache, Writable):
        found = (item for folder in FOLDERS for item in cache.times(folder).items())
        # Only a user's own file can have another name, and JSON could not hold every one.
        return {n: at if n.endswith("/signer") else 0.0 for n, at in sorted(found) if n.isascii()}
    for pause in _PAUSES:
        time.sleep(pause)
        if (listed := read_compressed(cache, CONTENTS_FILE, _Contents)) is None:
            raise CacheError(
                "no-listing",
                f"{cache.label} cannot be listed, and has no {CONTENTS_FILE}",
                "give its directory or bucket instead; any push or prune writes that file",
            )
        if read_note(cache, _DIGEST_FILE) in ("", _digest(listed)):
            return listed.objects
    raise stale_listing(cache, "a later one has been written")


def stale_listing(cache: Transport, cause: str) -> CacheError:
    return CacheError(
        "stale-listing",
        f"{cache.label}/{CONTENTS_FILE} is out of date: {cause}",
        "try again when the running push has ended and the server or its proxy has the new file; "
        "if a push was killed, run it again; or give the cache's directory or bucket instead",
    )


def write_contents(cache: Writable) -> None:
    """Each writer looks again after it has written, so the last one leaves the truth."""
    while True:
        contents = _Contents(FORMAT, list_objects(cache))
        digest = _digest(contents)
        with unless_damaged():
            is_current = read_compressed(cache, CONTENTS_FILE, _Contents) == contents
            if is_current and read_note(cache, _DIGEST_FILE) == digest:
                return
        cache.write(_DIGEST_FILE, f"{digest}\n".encode())
        write_compressed(cache, CONTENTS_FILE, contents)


def _digest(contents: _Contents) -> str:
    return blake3(msgspec.json.encode(sorted(contents.objects))).hexdigest(length=16)
