"""Send store paths to a cache: content first, and a record only when all it needs is there."""

import contextlib
import re
from collections.abc import Sequence
from functools import partial

import msgspec

from derivations.derivation import Step
from store.cache.contents import write_contents
from store.cache.errors import CacheError, unless_damaged
from store.cache.keys import SigningKey, key_id, load_signing_key
from store.cache.leases import leased
from store.cache.listings import distinct_files, split_listing
from store.cache.mending import mend_others
from store.cache.notes import give_names, note, note_signer, stamps_of
from store.cache.offers import checked_manifest
from store.cache.opening import open_writable
from store.cache.packing import Blob, Packer
from store.cache.records import (
    PathRecord,
    body_of,
    create_cache,
    read_envelope,
    read_note,
    read_own,
    record_name,
    signer_name,
    write_signed,
)
from store.cache.results import Transfer, transfer
from store.cache.transport import Writable
from store.context import Context, map_threads
from store.objects.manifest import Manifest, encode_manifest, encode_tree
from store.objects.names import is_store_path
from store.objects.path import StorePath, require_clean


def push_paths(
    context: Context,
    paths: Sequence[StorePath],
    to: str = "",
    key: str = "",
    *,
    tools: Sequence[StorePath] = (),
    sources_of: Sequence[Step] = (),
    repair: bool = False,
    replace: bool = False,
) -> Transfer:
    """Push the closure of `paths` and `tools`. `to` and the key file `key` default to the settings.

    Where this key has pushed an id with other content, that stays unless `replace` is set.
    `repair` reads back what the cache has, and sends again what is damaged.
    """
    cache = open_writable(to or context.settings.push_to, context.settings)
    signing = load_signing_key(key or context.settings.signing_key)
    closure = context.store.closure([*tools, *paths])
    require_clean(closure, "pushed")
    create_cache(cache)
    with leased(context, cache, "push"):
        packer = Packer(context, cache, repair)
        needed, conflicts = _needed(context, cache, packer, closure, signing, replace)
        signer = key_id(signing.public_key())
        named = {path.path: path.manifest for path in (*tools, *paths)}
        # What is only repaired, or signed by one more key, must not become the latest again.
        first = ("",) if repair else ("", signer)
        news = [p for p in named if replace or _is_news(cache, named[p], first)]
        _send(context, cache, packer, needed, signing)
        mend = partial(_mend, cache, packer, signing)
        map_threads(context, mend, closure if repair else needed)
        asked = [path.path for path in paths]
        for name, manifest in named.items():
            if not give_names(cache, name, name in news, name in asked) and name in asked:
                text = "it was pushed before, so its name stays where it is; --replace moves it"
                context.reporter.event(manifest.derivation.name, text)
        sources = 0
        if sources_of:
            from store.cache.recipes import push_recipes
            from store.cache.sources import push_sources

            sources = push_sources(context, cache, packer, sources_of, signing)
            push_recipes(context, cache, packer, sources_of, signing)
        write_contents(cache)
    moved = dict.fromkeys(path.path for path in needed)
    present = (path.path for path in closure if path.path not in moved)
    return transfer([cache], (path.location for path in paths), moved, present, conflicts, sources)


def _needed(
    context: Context,
    cache: Writable,
    packer: Packer,
    closure: Sequence[StorePath],
    signing: SigningKey,
    replace: bool,
) -> tuple[list[StorePath], list[str]]:
    """The paths to send, and a sentence for each that the cache has with other content."""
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
    for conflict in sorted(conflicts):
        context.reporter.warn(conflict)
    return [path for path, need in zip(closure, needs, strict=True) if need], sorted(conflicts)


def _mend(cache: Writable, packer: Packer, key: SigningKey, path: StorePath) -> None:
    if record := read_own(cache, "paths", path.path, key, PathRecord):
        mend_others(cache, packer, "paths", path.path, record)


def _is_news(cache: Writable, manifest: Manifest, signers: Sequence[str]) -> bool:
    """Whether one of `signers` was the first to push it, or it only came as a newer dependency."""
    if note(cache, signer_name(manifest.path)) in signers:
        return True
    named = note(cache, f"names/{manifest.derivation.name}")
    if stamps_of(cache, manifest.path) or not is_store_path(named):
        return False
    other = _strangers_manifest(cache, named)
    return not other or other.provenance.finished < manifest.provenance.finished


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
    """Return what another key pushed as `path`. It is unverified: use it only to warn."""
    with contextlib.suppress(CacheError):
        is_key = re.fullmatch("[0-9a-f]{32}", signer := read_note(cache, signer_name(path)))
        if is_key and (signed := read_envelope(cache, record_name("paths", path, signer))):
            manifest = checked_manifest(body_of(signed, PathRecord, path), path, path)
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
        note_signer(cache, path.path, signer)
        write_signed(cache, "paths", path.path, record, key)
        context.reporter.event(path.name, "pushed")

    levels: dict[int, list[int]] = {}
    for number, path in enumerate(paths):
        levels.setdefault(path.manifest.closure_size, []).append(number)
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
