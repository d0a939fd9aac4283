"""Read and write the file that lists a cache's objects, as web servers list no directories."""

import time

import msgspec
from blake3 import blake3

from store.cache.errors import CacheError, unless_damaged
from store.cache.format.signed_records import FORMAT, read_compressed, read_note, write_compressed
from store.cache.transports.base_class_and_directory import Transport, Writable
from store.context import thread_pools
from store.objects.manifest import Record

LIST_FILE = "store-contents.json.zst"
# The digest of the list, written just before it, by which a reader detects an outdated list.
_DIGEST_FILE = "store-contents.digest"
RECORD_DIRECTORIES = ("history", "names", "paths", "pushes", "recipes", "sources", "verdicts")
# Seconds to wait for a writer that is between the two files.
_PAUSES = (0, 0.2, 1)


class _ObjectList(Record, frozen=True):
    format: int
    objects: dict[str, float]


def list_objects(cache: Transport) -> dict[str, float]:
    """Return the names of a binary cache's metadata files, each with a time.

    A `signer` file has the time when it was written, and all others have 0. Raises CacheError if
    the cache cannot be listed, or its list is out of date.
    """
    if isinstance(cache, Writable):
        with thread_pools(len(RECORD_DIRECTORIES)) as (pool,):
            listings = list(pool.map(cache.times, RECORD_DIRECTORIES))
        found = (item for listing in listings for item in listing.items())
        # No push writes a name that is not ASCII, and JSON could not hold all such names.
        return {n: at if n.endswith("/signer") else 0.0 for n, at in sorted(found) if n.isascii()}
    for pause in _PAUSES:
        time.sleep(pause)
        if (listed := read_compressed(cache, LIST_FILE, _ObjectList)) is None:
            raise CacheError(
                "no-listing",
                f"{cache.label} cannot be listed, and has no {LIST_FILE}",
                "give its directory or bucket instead; any push or prune writes that file",
            )
        if read_note(cache, _DIGEST_FILE) in ("", _digest(listed)):
            return listed.objects
    raise stale_listing(cache, "a later one has been written")


def stale_listing(cache: Transport, cause: str) -> CacheError:
    return CacheError(
        "stale-listing",
        f"{cache.label}/{LIST_FILE} is out of date: {cause}",
        "try again when the running push has ended and the server or its proxy has the new file; "
        "if a push was killed, run it again; or give the cache's directory or bucket instead",
    )


def write_object_list(cache: Writable) -> None:
    """Write the file that lists the cache's objects. Repeat if another push changes them."""
    while True:
        contents = _ObjectList(FORMAT, list_objects(cache))
        digest = _digest(contents)
        with unless_damaged():
            is_current = read_compressed(cache, LIST_FILE, _ObjectList) == contents
            if is_current and read_note(cache, _DIGEST_FILE) == digest:
                return
        cache.write(_DIGEST_FILE, f"{digest}\n".encode())
        write_compressed(cache, LIST_FILE, contents)


def _digest(contents: _ObjectList) -> str:
    return blake3(msgspec.json.encode(sorted(contents.objects))).hexdigest(length=16)
