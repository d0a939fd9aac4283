"""Read files out of a binary cache's archives and pack them anew, there or in another cache."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from store.cache.batches import batches
from store.cache.errors import CacheError
from store.cache.format.read_packs import FileSink, FrameContents, FramePlan
from store.cache.format.read_signed_store_path import Offer
from store.cache.format.signed_records import (
    Body,
    Layout,
    PathRecord,
    RecipeRecord,
    SourceRecord,
    following_moves,
)
from store.cache.format.tree_listings import distinct_files
from store.cache.format.write_packs import Blob, PackedFrames, Packer
from store.cache.transports.base_class_and_directory import Transport
from store.cache.upkeep.read_all_metadata import Problem, StoredRecord, problem_of
from store.context import Context


def blobs_of(context: Context, cache: Transport, stored: StoredRecord) -> list[dict[str, int]]:
    """Return the sizes, by digest, of the file contents that the cache's record `stored` covers.

    There is one table for each of its layouts (the groups in which content is stored), in order.
    """
    match record := stored.record:
        case PathRecord():
            tree = Offer(context, cache, stored.subject, stored.signer, record).tree
            return [dict(record.pieces), distinct_files(tree)]
        case RecipeRecord():
            return [dict(record.blobs)]
        case SourceRecord():
            return [{record.digest: record.size}]
    return []


def move_content(
    context: Context, source: Transport, packer: Packer, records: Sequence[StoredRecord]
) -> Iterator[tuple[StoredRecord, Sequence[Layout] | Problem]]:
    """Copy the files of `records` from the cache `source` to that of `packer`, checking digests.

    Yields each record, in order, with its content's new location or with why it could not be read.
    """

    def alone(stored: StoredRecord, record: Body) -> Sequence[Layout]:
        return _move(context, source, packer, [msgspec.structs.replace(stored, record=record)])[0]

    for batch in batches(records, _content_size):
        moved: list[Sequence[Layout] | Problem] = []
        try:
            moved += _move(context, source, packer, batch)
        except CacheError as error:
            problem_of("", error)
            for stored in batch:
                try:
                    read = partial(alone, stored)
                    moved.append(following_moves(source, stored.name, stored.record, read))
                except CacheError as own:
                    moved.append(problem_of(stored.name, own))
        yield from zip(batch, moved, strict=True)


def _content_size(stored: StoredRecord) -> int:
    return sum(extent.size for layout in stored.record.layouts for extent in layout.extents)


def _move(
    context: Context, source: Transport, packer: Packer, batch: Sequence[StoredRecord]
) -> list[list[Layout]]:
    sizes = source.map(context, partial(blobs_of, context, source), batch)
    with context.store.scratch() as scratch:
        groups = [
            [Blob(digest, size, partial(str, f"{scratch}/{digest}")) for digest, size in g.items()]
            for own in sizes
            for g in own
        ]
        lacking = packer.lacking([blob for group in groups for blob in group])
        sink, plan = FileSink(temporary=True), FramePlan()
        packed = PackedFrames(scratch, packer.plan(groups))

        def keep(frame: memoryview, contents: FrameContents) -> None:
            if packed.keep(frame, contents):
                sink.check_only.update(digest for digest, _, _ in contents)

        for stored, own in zip(batch, sizes, strict=True):
            label = f"{source.label}/{stored.name}"
            for layout, blobs in zip(stored.record.layouts, own, strict=True):
                wanted = lacking & blobs.keys()
                lacking -= wanted
                for digest in wanted:
                    sink.expect(digest, blobs[digest], f"{scratch}/{digest}", 0o444, label)
                plan.add(source, layout, blobs, wanted, label)
        plan.fetch(context, sink, keep)
        layouts = iter(packer.send(groups, packed))
    return [[next(layouts) for _ in own] for own in sizes]
