"""The names and formats of a cache's objects, and the signatures on them."""

from typing import Annotated, Literal, TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature
from msgspec import Meta

from store.base.kinds import CACHE_HEADER
from store.base.records import Header
from store.cache.errors import CacheError, damaged, down
from store.cache.keys import SigningKey, Trusted, key_id
from store.cache.transport import Transport, Writable
from store.errors import newer_format
from store.objects.manifest import Record

FORMAT = 1
HEADER_FILE = CACHE_HEADER
# What a frame holds before compression, and where a larger file is cut.
FRAME_SIZE = 4 << 20
MAX_PACK_SIZE = 64 << 20
MAX_RECORD_SIZE = 32 << 20
MAX_NOTE_SIZE = 4096

Kind = Literal["paths", "sources", "verdicts"]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
Count = Annotated[int, Meta(ge=0)]
InPack = Annotated[int, Meta(ge=0, le=MAX_PACK_SIZE)]
InFrame = Annotated[int, Meta(ge=0, le=FRAME_SIZE)]
_T = TypeVar("_T")


class Extent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """`size` bytes from `start` on, in the frame of `length` bytes at `offset` of a pack."""

    pack: Count
    offset: InPack
    length: InPack
    start: InFrame
    size: InFrame


class Layout(Record, frozen=True):
    """Where some blobs lie: laid end to end, they equal the extents laid end to end."""

    # Each pack's digest and size.
    packs: tuple[tuple[Digest, InPack], ...] = ()
    extents: tuple[Extent, ...] = ()


class PathRecord(Record, frozen=True):
    manifest: msgspec.Raw
    # The digest and size of each piece of the tree listing.
    pieces: tuple[tuple[Digest, Count], ...]
    listing: Layout
    files: Layout


class SourceRecord(Record, frozen=True):
    digest: Digest
    size: Count
    layout: Layout
    # The versions and addresses that it was fetched for: see `store.fetch.versions`.
    marks: tuple[str, ...] = ()


class Signed(Record, frozen=True):
    format: int
    signature: bytes
    body: msgspec.Raw


def record_name(kind: Kind, subject: str, signer: str) -> str:
    """Each key has an object of its own, so no pusher ever has to edit another's."""
    return f"{kind}/{subject}/{signer}.json"


def signer_name(path: str) -> str:
    """Names the last key to push `path`, as a web server's folders cannot be listed."""
    return f"paths/{path}/signer"


def read_own(
    cache: Transport, kind: Kind, subject: str, key: SigningKey, body: type[_T]
) -> _T | None:
    signer = key_id(public := key.public_key())
    return read_signed(cache, kind, subject, signer, {signer: public}, body)


def write_signed(cache: Writable, kind: Kind, subject: str, body: Record, key: SigningKey) -> None:
    data = msgspec.json.encode(body, order="deterministic")
    signed = Signed(FORMAT, key.sign(_message(kind, subject, data)), msgspec.Raw(data))
    name = record_name(kind, subject, key_id(key.public_key()))
    cache.require_within(name, len(encoded := msgspec.json.encode(signed)), MAX_RECORD_SIZE)
    cache.write(name, encoded)


def read_signed(
    cache: Transport, kind: Kind, subject: str, signer: str, keys: Trusted, body: type[_T]
) -> _T | None:
    """What `signer`, one of `keys`, has signed of `subject`, if anything."""
    name = record_name(kind, subject, signer)
    if (data := cache.read(name, MAX_RECORD_SIZE)) is None:
        return None
    label = f"{cache.label}/{name}"
    signed = decode_versioned(data, Signed, label)
    try:
        keys[signer].verify(signed.signature, _message(kind, subject, bytes(signed.body)))
    except InvalidSignature:
        raise CacheError(
            "bad-signature",
            f"{label} does not have a valid signature of the key {signer}",
            "it was altered after it was pushed: find out by whom, then push it again",
        ) from None
    return decode(signed.body, body, label)


def read_note(cache: Transport, name: str) -> str:
    """A short object that nobody signed, and so only a hint."""
    return (cache.read(name, MAX_NOTE_SIZE) or b"").decode(errors="replace").strip()


def require_cache(cache: Transport) -> None:
    if not _has_header(cache):
        raise down(cache.label, f"it has no {HEADER_FILE}", "check its address, or push to it")


def create_cache(cache: Writable) -> None:
    try:
        if _has_header(cache):
            return
    except CacheError as error:
        # Someone else's file of that name is not ours to overwrite.
        if error.reason == "cache-damaged":
            error.hint = "if this is a cache, delete that file and push again"
        raise
    cache.require_unused()
    cache.write(HEADER_FILE, msgspec.json.encode(Header(FORMAT)))


def decode_versioned(data: bytes, kind: type[_T], label: str) -> _T:
    if (found := decode(data, Header, label).format) > FORMAT:
        raise CacheError(*newer_format(label, "cache", found, FORMAT).args)
    return decode(data, kind, label)


def decode(data: bytes | msgspec.Raw, kind: type[_T], label: str) -> _T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(label, error) from None


def _has_header(cache: Transport) -> bool:
    if (data := cache.read(HEADER_FILE, MAX_NOTE_SIZE)) is not None:
        decode_versioned(data, Header, f"{cache.label}/{HEADER_FILE}")
    return data is not None


def _message(kind: Kind, subject: str, body: bytes) -> bytes:
    return b"store-cache-%d\0%s\0%s\0%s" % (FORMAT, kind.encode(), subject.encode(), body)
