"""Read the manifest, listing and files of a signed store path in a cache, without pulling it."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import msgspec

from derivations.file_tree import Tree
from store.base import disk
from store.cache.errors import CacheError, damaged
from store.cache.format.read_packs import FileSink, FramePlan
from store.cache.format.signed_records import PathRecord, following_moves, record_name
from store.cache.format.tree_listings import (
    MAX_LISTING_SIZE,
    checked_tree,
    distinct_files,
    split_listing,
)
from store.cache.transports.base_class_and_directory import Transport
from store.context import Context
from store.errors import StoreError
from store.objects.hard_link_pool import mode_of
from store.objects.manifest import TREE_FILE, Manifest, decode_manifest
from store.objects.store_path_syntax import is_store_path, name_of

_VERSIONS_TO_BORROW_FROM = 3


class Offer:
    """A store path that a binary cache has, under a trusted signature, and that could be pulled.

    Its listing and files are checked against the signed `manifest` as they are read.
    """

    def __init__(
        self, context: Context, cache: Transport, path: str, signer: str, record: PathRecord
    ) -> None:
        self._context = context
        self.cache = cache
        self.path = path
        self.signer = signer
        self.record = record
        self.name = record_name("paths", path, signer)
        self.label = f"{cache.label}/{self.name}"
        self.manifest = checked_manifest(record, path, self.label)
        self._tree: Tree | None = None

    @property
    def tree(self) -> Tree:
        """The listing of the path's files. Parts that the store already has are not downloaded."""
        # Python 3.11's cached_property would have all offers wait on one lock.
        if self._tree is None:
            self._tree = following_moves(self.cache, self.name, self.record, self._fetch_tree)
        return self._tree

    def _fetch_tree(self, record: PathRecord) -> Tree:
        self.record = record
        return self.fetch_trees(self._context, [self])[0]

    @staticmethod
    def fetch_trees(context: Context, offers: Sequence["Offer"]) -> list[Tree]:
        """Download the listings of all `offers` together, and return them."""
        plan, pieces = FramePlan(), dict[str, bytearray]()
        for offer in offers:
            sizes = dict(offer.record.pieces)
            if sum(size for _, size in offer.record.pieces) > MAX_LISTING_SIZE:
                raise damaged(offer.label, "its listing is over the limit of 1 GiB")
            if len(sizes) > 1:
                pieces |= offer._local_pieces(sizes.keys() - pieces.keys())
            wanted = {d: bytearray(size) for d, size in sizes.items() if d not in pieces}
            plan.add(offer.cache, offer.record.listing, sizes, wanted, offer.label)
            pieces |= wanted

        def keep(digest: str, offset: int, data: memoryview, label: str) -> None:
            pieces[digest][offset : offset + len(data)] = data

        plan.fetch(context, keep)
        for offer in offers:
            data = b"".join(pieces[digest] for digest, _ in offer.record.pieces)
            offer._tree = checked_tree(data, offer.manifest, f"the listing of {offer.label}")
        return [offer.tree for offer in offers]

    def fetch_files(self, targets: Mapping[str, str]) -> None:
        """Download files of the path. `targets` maps each name in `tree` to the file to create.

        They are not relocated. Nothing is taken from the store, whose copy may be the damaged one.
        """
        following_moves(self.cache, self.name, self.record, partial(self._fetch_files, targets))

    def _fetch_files(self, targets: Mapping[str, str], record: PathRecord) -> None:
        self.record = record
        sink, plan = FileSink(), FramePlan()
        first: dict[str, str] = {}
        with self._context.store.scratch() as scratch:
            for name in targets:
                if (entry := self.tree[name]).value not in first:
                    os.mkdir(f"{scratch}/{len(first)}")
                    file = first[entry.value] = f"{scratch}/{len(first)}/{os.path.basename(name)}"
                    sink.expect(entry.value, entry.size, file, 0o444, self.label)
            plan.add(self.cache, self.record.files, distinct_files(self.tree), first, self.label)
            plan.fetch(self._context, sink)
            for name, target in targets.items():
                disk.copy_file(first[self.tree[name].value], target, mode_of(self.tree[name]))

    def _local_pieces(self, wanted: Iterable[str]) -> dict[str, bytearray]:
        found: dict[str, bytearray] = {}
        versions = []
        with contextlib.suppress(OSError):
            directory = os.path.dirname(f"{self._context.store.root}/{self.path}")
            versions = sorted(os.scandir(directory), key=lambda entry: -entry.stat().st_ctime)
        for version in versions[:_VERSIONS_TO_BORROW_FROM]:
            with contextlib.suppress(OSError, msgspec.DecodeError):
                pieces = split_listing(disk.read_bytes(f"{version.path}/{TREE_FILE}"))
                found |= {d: bytearray(pieces[d]) for d in wanted if d in pieces}
        return found


def checked_manifest(record: PathRecord, path: str, label: str) -> Manifest:
    try:
        manifest = decode_manifest(bytes(record.manifest), label)
    except StoreError as error:
        hint = error.hint if error.reason == "newer-format" else "push the path again"
        reason = "cache-damaged" if error.reason == "damaged" else error.reason
        raise CacheError(reason, error.message, hint) from None
    if manifest.path != path:
        raise damaged(label, f"it holds the manifest of {manifest.path}")
    names = {manifest.derivation.name}
    for used in manifest.references:
        if not is_store_path(used.path) or name_of(used.path) != used.name:
            raise damaged(label, f"its reference {used.path!r} is not a path of {used.name}")
        if used.name in names:
            raise damaged(label, f"it names {used.name} twice")
        names.add(used.name)
    return manifest
