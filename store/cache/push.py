"""Send store paths to a cache: content first, and a record only when all it needs is there."""

import contextlib
import re
from collections.abc import Sequence
from functools import partial

import msgspec

from derivations.derivation import Step
from store.cache.errors import CacheError, unless_damaged
from store.cache.keys import SigningKey, key_id, load_signing_key
from store.cache.listings import distinct_files, split_listing
from store.cache.offers import checked_manifest
from store.cache.opening import open_writable
from store.cache.packing import Blob, Packer
from store.cache.records import (
    MAX_RECORD_SIZE,
    PathRecord,
    Signed,
    create_cache,
    decode,
    read_note,
    read_own,
    record_name,
    signer_name,
    write_signed,
)
from store.cache.results import Transfer, transfer
from store.cache.transport import Writable
from store.context import Context, map_threads
from store.errors import StoreError
from store.objects.manifest import Manifest, encode_manifest, encode_tree
from store.objects.path import StorePath


def push_paths(
    context: Context,
    paths: Sequence[StorePath],
    to: str = "",
    key: str = "",
    *,
    sources_of: Sequence[Step] = (),
    repair: bool = False,
    replace: bool = False,
) -> Transfer:
    """Push the closure of `paths`. `to` and the key file `key` default to the settings.

    Where this key has pushed an id with other content, that stays unless `replace` is set.
    `repair` reads back what the cache has, and sends again what is damaged.
    """
    cache = open_writable(to or context.settings.push_to, context.settings)
    signing = load_signing_key(key or context.settings.signing_key)
    closure = context.store.closure(paths)
    for path in closure:
        if path.manifest.provenance.touched:
            raise StoreError(
                "touched",
                f"{path.location} was touched by hand, so it cannot be pushed as a clean build",
                "put the change in the recipe, and build it again from the start",
            )
    create_cache(cache)
    packer = Packer(context, cache, repair)
    conflicts: list[str] = []

    def is_needed(path: StorePath) -> bool:
        own, whole = _own_record(cache, path.path, signing, packer)
        other = own or _strangers_manifest(cache, path.path)
        if other and other.content != path.manifest.content:
            ending = "it stays" if whole and not replace else "ours replaces it"
            conflicts.append(
                f"{path.path} does not reproduce: it has content {path.manifest.content[:12]} "
                f"here and {other.content[:12]} in {cache.label}; "
                + (ending if own else "both are kept, each under its own key")
            )
            return replace or not whole
        return not whole

    needs = map_threads(context, is_needed, closure)
    needed = [path for path, need in zip(closure, needs, strict=True) if need]
    for conflict in sorted(conflicts):
        context.reporter.warn(conflict)
    _send(context, cache, packer, needed, signing)
    for path in paths:
        for name in (path.name, f"{path.name}@{path.manifest.derivation.version}"):
            _write_note(cache, f"names/{name}", path.path)
    sources = 0
    if sources_of:
        from store.cache.sources import push_sources

        sources = push_sources(context, cache, packer, sources_of, signing)
    return transfer(
        [cache],
        (path.location for path in paths),
        (path.path for path in needed),
        (path.path for path, need in zip(closure, needs, strict=True) if not need),
        sorted(conflicts),
        sources,
    )


def _own_record(
    cache: Writable, path: str, key: SigningKey, packer: Packer
) -> tuple[Manifest | None, bool]:
    """What this key has pushed as `path`, and whether all its packs are still there."""
    with unless_damaged():
        if record := read_own(cache, "paths", path, key, PathRecord):
            manifest = checked_manifest(record, path, f"{cache.label}/paths/{path}")
            return manifest, packer.holds(record.listing, record.files)
    return None, False


def _strangers_manifest(cache: Writable, path: str) -> Manifest | None:
    """Its signature is not checked, so it is good for a warning and no more."""
    with contextlib.suppress(CacheError):
        if re.fullmatch("[0-9a-f]{32}", signer := read_note(cache, signer_name(path))):
            data = cache.read(record_name("paths", path, signer), MAX_RECORD_SIZE) or b""
            record = decode(decode(data, Signed, path).body, PathRecord, path)
            manifest = checked_manifest(record, path, path)
            return manifest if manifest.content.isalnum() else None
    return None


def _send(
    context: Context, cache: Writable, packer: Packer, paths: Sequence[StorePath], key: SigningKey
) -> None:
    listings = [_listing_blobs(path) for path in paths]
    layouts = packer.send([*listings, *(_file_blobs(context, path) for path in paths)])
    signer = key_id(key.public_key())

    def sign(number: int) -> None:
        path = paths[number]
        pieces = tuple((blob.digest, blob.size) for blob in listings[number])
        manifest = msgspec.Raw(encode_manifest(path.manifest))
        record = PathRecord(manifest, pieces, layouts[number], layouts[len(paths) + number])
        cache.write(signer_name(path.path), f"{signer}\n".encode())
        write_signed(cache, "paths", path.path, record, key)
        context.reporter.event(path.name, "pushed")

    # A closure is larger than any within it, so going by its size puts dependencies first.
    levels: dict[int, list[int]] = {}
    for number, path in enumerate(paths):
        levels.setdefault(len(path.manifest.references), []).append(number)
    for _, numbers in sorted(levels.items()):
        map_threads(context, sign, numbers)


def _listing_blobs(path: StorePath) -> list[Blob]:
    pieces = split_listing(encode_tree(path.tree))
    return [Blob(digest, len(piece), piece) for digest, piece in pieces.items()]


def _file_blobs(context: Context, path: StorePath) -> list[Blob]:
    names = {entry.value: name for name, entry in path.tree.items() if entry.is_file}
    return [
        Blob(digest, size, partial(context.store.pool.original, path, names[digest]))
        for digest, size in distinct_files(path.tree).items()
    ]


def _write_note(cache: Writable, name: str, text: str) -> None:
    with contextlib.suppress(CacheError):
        if read_note(cache, name) == text:
            return
    cache.write(name, f"{text}\n".encode())
