"""Define a binary cache's records: the signed files that describe its paths, sources and pushes."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, Literal, Self, TypeVar

import msgspec
import zstandard
from cryptography.exceptions import InvalidSignature
from msgspec import Meta

from store.base.detect_directory_kind import CACHE_HEADER
from store.base.files_with_format_version import Header
from store.cache.errors import CacheError, damaged, down, unless_damaged
from store.cache.format.signing_keys import SigningKey, Trusted, key_id
from store.cache.transports.base_class_and_directory import Transport, Writable
from store.errors import newer_format
from store.objects.manifest import Manifest, Record

# The format number of each object but the header and the records of store paths.
FORMAT = 1
# That of a record whose body is stored compressed. A store path's is, as it has a whole manifest.
_COMPRESSED_FORMAT = 2
# The format number in the header. It stops the first release, which would prune by outdated names.
CACHE_FORMAT = 2
# What a frame holds before compression, and where a larger file is cut.
FRAME_SIZE = 4 << 20
MAX_PACK_SIZE = 64 << 20
MAX_RECORD_SIZE = 32 << 20
MAX_NOTE_SIZE = 4096
_MAX_COMPRESSED_SIZE = 512 << 20
_MOST_MOVES = 5

Kind = Literal["history", "paths", "recipes", "sources", "verdicts"]
# "imported" says that packages were unpacked to the same bytes again, with nothing compiled.
Outcome = Literal["reproduced", "imported", "differs"]
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
Count = Annotated[int, Meta(ge=0)]
InPack = Annotated[int, Meta(ge=0, le=MAX_PACK_SIZE)]
InFrame = Annotated[int, Meta(ge=0, le=FRAME_SIZE)]
_T = TypeVar("_T")


class Extent(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A range in a cache's archive (pack): `size` bytes from `start`, in one unpacked frame."""

    # An index into `Layout.packs`, and the place of the compressed frame in that pack.
    pack: Count
    offset: InPack
    length: InPack
    start: InFrame
    size: InFrame


class Layout(Record, frozen=True):
    """Where some files' contents lie in a binary cache: archives (`packs`), and ranges in them."""

    # Each pack's digest and size.
    packs: tuple[tuple[Digest, InPack], ...] = ()
    extents: tuple[Extent, ...] = ()


class Body(Record, frozen=True):
    """The base class of a binary cache's signed records. `KIND` is their directory in the cache."""

    KIND: ClassVar[Kind]
    # The names of the field that identifies the content, and of those that hold its layouts.
    CONTENT: ClassVar[str]
    LAYOUTS: ClassVar[tuple[str, ...]] = ()

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return tuple(getattr(self, field) for field in self.LAYOUTS)

    def with_layouts(self, layouts: Sequence[Layout]) -> Self:
        return msgspec.structs.replace(self, **dict(zip(self.LAYOUTS, layouts, strict=False)))

    def has_content_of(self, other: "Body") -> bool:
        """Return whether both cache records describe the same bytes, and so can share storage."""
        return bool(getattr(self, self.CONTENT) == getattr(other, other.CONTENT))


_B = TypeVar("_B", bound=Body)


class PathRecord(Body, frozen=True):
    KIND, CONTENT, LAYOUTS = "paths", "pieces", ("listing", "files")
    manifest: msgspec.Raw
    # The digest and size of each piece of the tree listing.
    pieces: tuple[tuple[Digest, Count], ...]
    listing: Layout
    files: Layout
    # Some paths far down in its closure, which a reader can ask for before it has reached them.
    waypoints: tuple[str, ...] = ()


class SourceRecord(Body, frozen=True):
    KIND, CONTENT, LAYOUTS = "sources", "digest", ("layout",)
    digest: Digest
    size: Count
    layout: Layout
    # The versions and addresses that it was fetched for: see `store.fetch.detect_stale_checksums`.
    marks: tuple[str, ...] = ()


class RecipeRecord(Body, frozen=True):
    """A binary cache's record of all that is needed to rebuild a store path, but its downloads."""

    KIND, CONTENT, LAYOUTS = "recipes", "blobs", ("layout",)
    # The paths of its direct dependencies of any kind, and the names of its downloads.
    needs: tuple[str, ...]
    sources: tuple[str, ...]
    # The digest and size of its description, and then of the files that lay beside its recipe.
    blobs: tuple[tuple[Digest, Count], ...]
    layout: Layout


class SignedVerdict(Body, frozen=True):
    """A signed result of rebuilding a store path to compare it. The digests are the original's."""

    KIND, CONTENT = "verdicts", "content"
    path: str
    content: Digest
    listing: Digest
    outcome: Outcome
    time: int
    # What the rebuild had different from an ordinary build.
    varied: tuple[str, ...] = ()

    def is_about(self, manifest: Manifest) -> bool:
        own = (self.path, self.content, self.listing)
        return own == (manifest.path, manifest.content, manifest.listing)


class PushRecord(Body, frozen=True):
    """A cache's record that `paths` were pushed under a name. Only a project's name has several."""

    KIND, CONTENT = "history", "paths"
    paths: tuple[str, ...]
    # Nanoseconds since 1970. It tells a release's age, and never the order of two.
    time: int = 0
    # The ids of the last pushes of that name which the cache had.
    follows: tuple[str, ...] = ()
    # The project that the name is of, unless the recipe is from elsewhere.
    project: str = ""
    project_id: str = ""
    # The build tools that were pushed with it, and that no manifest of its closure names.
    tools: tuple[str, ...] = ()
    # For a rollback, the ids of the pushes that it takes back.
    withdraws: tuple[str, ...] = ()


class Signed(Record, frozen=True):
    format: int
    signature: bytes
    body: msgspec.Raw
    # Replaces the body's layouts. It needs no signature, as all content is checked by its digest.
    moved: tuple[Layout, ...] = ()

    def decode_body(self, body: type[_B], label: str) -> _B:
        return decode(self.body, body, label).with_layouts(self.moved)


def record_name(kind: Kind, subject: str, signer: str) -> str:
    """Return the cache's file name for the record that key `signer` signs about `subject`."""
    return f"{kind}/{subject}/{signer}.json"


def signer_name(path: str) -> str:
    """Return the name of the cache's file that says which key first pushed `path`."""
    return f"paths/{path}/signer"


def dropped_name(path: str) -> str:
    """Return the name of the cache's file that says that pruning removed `path` on purpose."""
    return f"dropped/{path}"


def note_signer(cache: Writable, path: str, signer: str) -> None:
    """Record `signer` as the first key to push `path`, unless the cache names one already."""
    if not first_signer(cache, path):
        write_signer(cache, path, signer)


def write_signer(cache: Writable, path: str, signer: str) -> None:
    cache.write(signer_name(path), f"{signer}\n".encode())


def first_signer(cache: Transport, path: str) -> str:
    """Return the id of the first key to push `path`, or "" if that note is missing or damaged."""
    with unless_damaged():
        if re.fullmatch("[0-9a-f]{32}", signer := read_note(cache, signer_name(path))):
            return signer
    return ""


def encode_body(body: Record) -> bytes:
    return msgspec.json.encode(body, order="deterministic")


def read_own(cache: Transport, body: type[_B], subject: str, key: SigningKey) -> _B | None:
    signer = key_id(public := key.public_key())
    return read_signed(cache, body, subject, signer, {signer: public})


def write_signed(cache: Writable, subject: str, body: Body, key: SigningKey) -> None:
    data = encode_body(body)
    number = _COMPRESSED_FORMAT if body.KIND == "paths" else FORMAT
    signed = Signed(number, key.sign(_message(body.KIND, subject, data)), msgspec.Raw(data))
    write_envelope(cache, record_name(body.KIND, subject, key_id(key.public_key())), signed, ())


def write_envelope(cache: Writable, name: str, signed: Signed, layouts: Sequence[Layout]) -> None:
    """Write an already signed record to the cache as `name`.

    `layouts`, if given, say where its content lies now, in place of the signed locations.
    """
    body = signed.body
    if signed.format == _COMPRESSED_FORMAT:
        cache.require_within(name, len(body), MAX_RECORD_SIZE)
        body = msgspec.Raw(msgspec.json.encode(_compressed(bytes(body))))
    encoded = msgspec.json.encode(msgspec.structs.replace(signed, body=body, moved=tuple(layouts)))
    cache.require_within(name, len(encoded), MAX_RECORD_SIZE)
    cache.write(name, encoded)


def read_signed(
    cache: Transport, body: type[_B], subject: str, signer: str, keys: Trusted
) -> _B | None:
    """Return the cache's record of type `body` about `subject`, a store path or source, or None.

    Only the record of the trusted key `signer` is read, and its signature is verified.
    """
    name = record_name(body.KIND, subject, signer)
    if (signed := read_envelope(cache, name)) is None:
        return None
    require_signature(signed, body.KIND, subject, signer, keys, label := f"{cache.label}/{name}")
    return signed.decode_body(body, label)


def read_envelope(cache: Transport, name: str) -> Signed | None:
    """Return the signed object `name` without verifying its signature, or None if it is absent."""
    if (data := cache.read(name, MAX_RECORD_SIZE)) is None:
        return None
    signed = decode_versioned(data, Signed, label := f"{cache.label}/{name}", _COMPRESSED_FORMAT)
    if signed.format != _COMPRESSED_FORMAT:
        return signed
    body = _decompressed(decode(signed.body, bytes, label), MAX_RECORD_SIZE, label)
    return msgspec.structs.replace(signed, body=msgspec.Raw(body))


def require_signature(
    signed: Signed, kind: Kind, subject: str, signer: str, keys: Trusted, label: str
) -> None:
    try:
        keys[signer].verify(signed.signature, _message(kind, subject, bytes(signed.body)))
    except InvalidSignature:
        raise CacheError(
            "bad-signature",
            f"{label} does not have a valid signature of the key {signer}",
            "it was altered after it was pushed: find out by whom, then push it again",
        ) from None


def moved_since(cache: Transport, name: str, record: _B) -> _B | None:
    """Return the cache's `record` with its content's new location, or None if it has not moved.

    The record is read again from the file `name`.
    """
    cache.fresh = True
    if signed := read_envelope(cache, name):
        now = signed.decode_body(type(record), f"{cache.label}/{name}")
        if now.has_content_of(record) and now.layouts != record.layouts:
            return record.with_layouts(now.layouts)
    return None


def following_moves(cache: Transport, name: str, record: _B, read: Callable[[_B], _T]) -> _T:
    """Return `read(record)`, and retry if a prune of the cache moves the record's content."""
    for _ in range(_MOST_MOVES):
        try:
            return read(record)
        except CacheError as error:
            if error.reason != "cache-incomplete" or not (now := moved_since(cache, name, record)):
                raise
            record = now
    return read(record)


def read_note(cache: Transport, name: str) -> str:
    """Return the text of a short unsigned object of the cache, or "" if it is missing."""
    return (cache.read(name, MAX_NOTE_SIZE) or b"").decode(errors="replace").strip()


def read_compressed(cache: Transport, name: str, kind: type[_T]) -> _T | None:
    """Return the zstd-compressed JSON object `name`, or None. Raises CacheError if damaged."""
    if (data := cache.read(name, _MAX_COMPRESSED_SIZE)) is None:
        return None
    require_no_web_page(data, label := f"{cache.label}/{name}")
    return decode_versioned(_decompressed(data, _MAX_COMPRESSED_SIZE, label), kind, label)


def write_compressed(cache: Writable, name: str, content: msgspec.Struct) -> None:
    cache.write(name, _compressed(msgspec.json.encode(content)))


def require_cache(cache: Transport) -> None:
    if not _cache_format(cache):
        raise down(cache.label, f"it has no {CACHE_HEADER}", "check its address, or push to it")


def create_cache(cache: Writable) -> None:
    """Write the header of the current format to an empty or older cache. Raises CacheError."""
    try:
        if (found := _cache_format(cache)) == CACHE_FORMAT:
            return
    except CacheError as error:
        # Someone else's file of that name is not ours to overwrite.
        if error.reason == "cache-damaged":
            error.hint = "if this is a cache, delete that file and push again"
        raise
    if not found:
        cache.require_unused()
    cache.write(CACHE_HEADER, msgspec.json.encode(Header(CACHE_FORMAT)))


def decode_versioned(data: bytes, kind: type[_T], label: str, known: int = FORMAT) -> _T:
    require_no_web_page(data, label)
    if (found := decode(data, Header, label).format) > known:
        raise CacheError(*newer_format(label, "cache", found, known).args)
    return decode(data, kind, label)


def decode(data: bytes | msgspec.Raw, kind: type[_T], label: str) -> _T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(label, error) from None


def require_no_web_page(data: bytes, label: str) -> None:
    if re.match(rb"(?i)\s*<(!doctype|html|\?xml)", data):
        raise CacheError(
            "cache-damaged",
            f"{label} is a web page, such as a login page, and not an object of a cache",
            "check the cache's address; give a login in the address or in ~/.netrc",
        )


def _cache_format(cache: Transport) -> int:
    """Return the format number in the cache's header, or 0 if there is no header."""
    if (data := cache.read(CACHE_HEADER, MAX_NOTE_SIZE)) is None:
        return 0
    return decode_versioned(data, Header, f"{cache.label}/{CACHE_HEADER}", CACHE_FORMAT).format


def _compressed(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(write_checksum=True).compress(data)


def _decompressed(data: bytes, most: int, label: str) -> bytes:
    with contextlib.suppress(zstandard.ZstdError):
        if 0 < zstandard.frame_content_size(data) <= most:
            return zstandard.decompress(data)
    raise damaged(label, "it cannot be decompressed")


def _message(kind: Kind, subject: str, body: bytes) -> bytes:
    return b"store-cache-%d\0%s\0%s\0%s" % (FORMAT, kind.encode(), subject.encode(), body)
