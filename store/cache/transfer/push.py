"""Upload store paths to a binary cache: first their files, and last their signed records."""

import contextlib
import functools
import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import msgspec

from derivations.derivation import Step
from derivations.graph_walk import by_height
from store.cache.errors import CacheError, unless_damaged
from store.cache.format.contents_list_for_http import write_object_list
from store.cache.format.push_history_files import (
    add_push,
    history_of,
    read_envelopes,
    write_summary,
)
from store.cache.format.read_signed_store_path import checked_manifest
from store.cache.format.signed_records import (
    PathRecord,
    PushRecord,
    create_cache,
    first_signer,
    read_envelope,
    read_own,
    record_name,
    write_signed,
    write_signer,
)
from store.cache.format.signing_keys import key_id, load_signing_key, secret_text
from store.cache.format.tree_listings import distinct_files, split_listing
from store.cache.format.write_packs import Blob, Packer
from store.cache.transfer.record_writer import RecordWriter
from store.cache.transfer.summary import Transfer, transfer
from store.cache.transports.base_class_and_directory import Writable
from store.cache.transports.open_by_address import open_writable
from store.cache.transports.push_and_prune_locks import leased
from store.context import Context
from store.objects.manifest import Manifest, encode_manifest, encode_tree
from store.objects.private_content_checks import (
    require_shippable,
    require_shippable_sources,
    require_without_key,
)
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import name_of

# Returns the key that had first pushed a path when this push began, or "" if none had.
_Signers = Callable[[str], str]


def push_paths(
    context: Context,
    paths: Sequence[StorePath],
    to: str = "",
    key: str = "",
    *,
    names: Mapping[str, Sequence[PushRecord]],
    tools: Sequence[StorePath] = (),
    steps: Sequence[Step] = (),
    sources: bool = False,
    repair: bool = False,
    replace: bool = False,
) -> Transfer:
    """Push `paths`, the build tools `tools`, and their run-time dependencies to a cache.

    `to` and the key file `key` default to the settings. `names` has the pushes to add to each
    name's history, in order. A path that this key has pushed with other content stays, unless
    `replace` is set. `repair` reads back what the cache has, and sends again what is damaged.
    `steps` are the builds of the paths and their dependencies; `sources` sends their inputs too.
    """
    cache = open_writable(to or context.settings.push_to, context.settings)
    signing = load_signing_key(key or context.settings.signing_key)
    closure = context.store.closure([*tools, *paths])
    require_shippable(closure, steps, "pushed")
    require_without_key(closure, secret_text(signing))
    if sources:
        require_shippable_sources(steps, context.reporter)
    create_cache(cache)
    with leased(context, cache, "push"):
        cache.map(context, partial(_require_own_name, context, cache, names), list(names))
        writer = RecordWriter(cache, Packer(context, cache, repair), signing)
        signers = functools.cache(partial(first_signer, cache))
        needed, conflicts = _paths_to_send(context, writer, closure, signers, replace)
        is_repair = repair and not replace
        repaired = {p.path for p in paths if is_repair and signers(p.path)}
        _send(context, writer, needed, signers, _waypoints(closure))
        if repair:
            writer.packer.map(partial(_repair_others, writer), closure)
        sent_sources = 0
        if sources:
            from store.cache.transfer.recipes_for_auditors import push_recipes
            from store.cache.transfer.source_downloads import push_sources

            sent_sources = push_sources(context, writer, steps)
            push_recipes(context, writer, steps)
        extra = _unnamed_tools(closure, paths)

        def give(name: str) -> None:
            for record in names[name]:
                if repaired.issuperset(record.paths):
                    write_summary(cache, name)
                    context.reporter.event(name, "a repair moves no name; --replace does")
                else:
                    add_push(cache, name, msgspec.structs.replace(record, tools=extra), signing)

        cache.map(context, give, list(names))
        write_object_list(cache)
    moved = [path.path for path in needed]
    return transfer([cache], paths, closure, moved, conflicts, sent_sources)


def push_builds(context: Context, paths: Sequence[StorePath], steps: Sequence[Step] = ()) -> None:
    """Push a cluster's builds as `NAME~cluster`, so a prune keeps them and `NAME` is unchanged."""
    names: dict[str, list[PushRecord]] = defaultdict(list)
    for path in paths:
        names[f"{path.name}~cluster"].append(PushRecord((path.path,)))
    push_paths(context, paths, names=names, steps=steps)


def _require_own_name(
    context: Context, cache: Writable, names: Mapping[str, Sequence[PushRecord]], name: str
) -> None:
    """Raise InputError if pushing `name` would replace the release of another project."""
    for project in {record.project for record in names[name] if record.project_id}:
        history = history_of(cache, name, read_envelopes(cache, name), {})
        for push in history.last_among([p for p in history.pushes if p.record.project == project]):
            holder = f"{name} in {cache.label}"
            context.catalogue.project.require_same(push.record.project_id, holder)


def _unnamed_tools(closure: Sequence[StorePath], paths: Sequence[StorePath]) -> tuple[str, ...]:
    """Return the paths in `closure` that are neither in `paths` nor named by any manifest."""
    named = {path.path for path in paths}
    for path in closure:
        named.update(r.path for r in (*path.manifest.references, *path.manifest.built_against))
    return tuple(sorted(path.path for path in closure if path.path not in named))


def _paths_to_send(
    context: Context,
    writer: RecordWriter,
    closure: Sequence[StorePath],
    signers: _Signers,
    replace: bool,
) -> tuple[list[StorePath], list[str]]:
    """Return the paths to send, and a warning for each that the cache has with other content."""
    cache = writer.cache
    conflicts: list[str] = []

    def is_needed(path: StorePath) -> bool:
        record, whole = writer.existing(PathRecord, path.path)
        own = None
        with unless_damaged():
            own = record and checked_manifest(record, path.path, f"{cache.label}/paths/{path.path}")
        whole = whole and own is not None
        other = own or _other_keys_manifest(cache, path.path, signers)
        if other and other.content != path.manifest.content:
            ending = "it stays" if whole and not replace else "ours replaces it"
            conflicts.append(
                f"{path.path} does not reproduce: it has content {path.manifest.content[:12]} "
                f"here and {other.content[:12]} in {cache.label}; "
                + (ending if own else "both are kept, each under its own key")
            )
            return replace or not whole
        return not whole

    needs = writer.packer.map(is_needed, closure)
    for conflict in sorted(conflicts):
        context.reporter.warn(conflict)
    return [path for path, need in zip(closure, needs, strict=True) if need], sorted(conflicts)


def _repair_others(writer: RecordWriter, path: StorePath) -> None:
    if record := read_own(writer.cache, PathRecord, path.path, writer.key):
        writer.repair_others(path.path, record)


def _other_keys_manifest(cache: Writable, path: str, signers: _Signers) -> Manifest | None:
    """Return the manifest that another key pushed for `path`.

    It is unverified, so only warn by it.
    """
    with contextlib.suppress(CacheError):
        signer = signers(path)
        if signer and (signed := read_envelope(cache, record_name("paths", path, signer))):
            manifest = checked_manifest(signed.decode_body(PathRecord, path), path, path)
            return manifest if manifest.content.isalnum() else None
    return None


def _send(
    context: Context,
    writer: RecordWriter,
    paths: Sequence[StorePath],
    signers: _Signers,
    waypoints: Mapping[str, tuple[str, ...]],
) -> None:
    cache, signer = writer.cache, key_id(writer.key.public_key())
    listings = [_listing_blobs(path) for path in paths]
    layouts = writer.packer.send([*listings, *(_file_blobs(context, path) for path in paths)])
    records: dict[str, PathRecord] = {}
    for number, path in enumerate(paths):
        pieces = tuple((blob.digest, blob.size) for blob in listings[number])
        manifest = msgspec.Raw(encode_manifest(path.manifest))
        listing, files = layouts[number], layouts[len(paths) + number]
        records[path.path] = PathRecord(manifest, pieces, listing, files, waypoints[path.path])

    def sign(path: str) -> None:
        write_signed(cache, path, records[path], writer.key)
        context.reporter.step(name_of(path), "pushed")

    first = dict(zip(records, cache.map(context, signers, list(records)), strict=True))
    new = [path for path in records if not first[path]]
    cache.map(context, lambda path: write_signer(cache, path, signer), new)
    # Wherever a push is cut off, the cache has the closure of each path that it has.
    for level in by_height({p.path: [used.path for used in p.manifest.references] for p in paths}):
        cache.map(context, sign, level)
    known = [path for path in records if first[path]]
    writer.packer.map(lambda path: writer.repair_others(path, records[path]), known)


def _waypoints(closure: Sequence[StorePath]) -> dict[str, tuple[str, ...]]:
    """Map each path to those that lie 2, 4, 8, and so on steps below it on a chain of dependencies.

    With them, a reader finds a chain of a thousand paths in ten rounds of requests.
    """
    sizes = {path.path: path.manifest.closure_size for path in closure}
    # The paths that lie 1, 2, 4, and so on steps below each.
    below: dict[str, list[str]] = {}
    for path in closure:
        direct = (used.path for used in path.manifest.requires)
        own = below[path.path] = heapq.nlargest(1, direct, key=sizes.__getitem__)
        while own and len(farther := below[own[-1]]) >= len(own):
            own.append(farther[len(own) - 1])
    return {path: tuple(own[1:]) for path, own in below.items()}


def _listing_blobs(path: StorePath) -> list[Blob]:
    pieces = split_listing(encode_tree(path.tree))
    return [Blob(digest, len(piece), piece) for digest, piece in pieces.items()]


def _file_blobs(context: Context, path: StorePath) -> list[Blob]:
    names = {entry.value: name for name, entry in path.tree.items() if entry.is_file}
    return [
        Blob(digest, size, partial(context.store.pool.original, path, names[digest]))
        for digest, size in distinct_files(path.tree).items()
    ]
