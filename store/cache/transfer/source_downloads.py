"""Keep downloads in a cache, so that recipes still build when an upstream file has gone."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from derivations.derivation import Step
from derivations.file_hashing import streamed_digest
from store.base import disk, file_locks
from store.base.cache_directory_layout import cache_directory, commit_archive, share_with_group
from store.cache.errors import CacheError
from store.cache.format.read_packs import FileSink, FramePlan
from store.cache.format.signed_records import (
    SourceRecord,
    following_moves,
    read_signed,
    record_name,
)
from store.cache.format.write_packs import Blob
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.record_writer import RecordWriter
from store.cache.transports.base_class_and_directory import Transport
from store.context import Context, map_threads
from store.fetch.detect_stale_checksums import Marks, add_marks, marks_of


def named_downloads(step: Step) -> list[tuple[str, Marks]]:
    """Return each download of the build `step`: its name in a cache, and what it is fetched for."""
    sources = [
        (commit_archive(s.commit) if s.git else s.sha256, marks_of(s, step.recipe.version))
        for s in (origin.source for origin in step.sources if origin.host is None)
    ]
    return [*sources, *((pin.sha256.lower(), frozenset()) for pin in step.pins)]


def push_sources(context: Context, writer: RecordWriter, steps: Sequence[Step]) -> int:
    """Upload the sources of the builds `steps` that the cache lacks, and return how many."""
    from store.registries.download_build_inputs import downloads_of

    if any(step.derivation.toolchain.reads_crates for step in steps):
        context.reporter.warn("the crates of a Cargo.lock are not pushed with the sources")
    downloads: dict[str, list[Callable[[], str]]] = defaultdict(list)
    marks: dict[str, set[str]] = defaultdict(set)
    for step in steps:
        for (name, own), download in zip(
            named_downloads(step), downloads_of(context, step), strict=True
        ):
            downloads[name].append(download)
            marks[name] |= own

    def prepare(name: str) -> Blob | None:
        record, is_whole = writer.existing(SourceRecord, name)
        if record:
            if is_whole and marks[name] <= set(record.marks):
                return None
            marks[name].update(record.marks)
        # Each call checks the file against the version that it is for.
        file, *_ = [download() for download in downloads[name]]
        return Blob(streamed_digest(file), os.path.getsize(file), lambda: file)

    prepared = zip(downloads, map_threads(context, prepare, list(downloads)), strict=True)
    blobs = {name: blob for name, blob in prepared if blob}
    layouts = dict(zip(blobs, writer.packer.send([[b] for b in blobs.values()]), strict=True))

    def sign(name: str) -> None:
        blob = blobs[name]
        record = SourceRecord(blob.digest, blob.size, layouts[name], tuple(sorted(marks[name])))
        writer.write(name, record)

    writer.packer.map(sign, list(blobs))
    return len(blobs)


def pull_sources(context: Context, steps: Sequence[Step], caches: Caches | None = None) -> int:
    """Fetch the sources of the builds `steps` from binary caches, and return how many.

    What they lack is left to the usual download, which also checks each file's SHA-256.
    """
    directory = f"{context.settings.cache}/downloads"
    names = dict.fromkeys(name for step in steps for name, _ in named_downloads(step))
    absent = [name for name in names if not os.path.exists(f"{directory}/{name}")]
    if not absent or not (caches or context.settings.pull_from):
        return 0
    asked = caches or Caches(context)
    cache_directory(context.settings.cache, "downloads/locks")

    def restore(name: str) -> bool:
        problems: list[CacheError] = []
        for cache in asked.reachable():
            for signer in asked.keys:
                with asked.collecting_errors(cache, problems):
                    if record := read_signed(cache, SourceRecord, name, signer, asked.keys):
                        download = partial(_download, context, cache, directory, name)
                        where = record_name("sources", name, signer)
                        following_moves(cache, where, record, download)
                        return True
        for problem in problems:
            context.reporter.warn(problem.message)
        return False

    if count := sum(map_threads(context, restore, absent)):
        context.reporter.event("sources", f"pulled {count} of {len(absent)} from a cache")
    return count


def _download(
    context: Context, cache: Transport, directory: str, name: str, record: SourceRecord
) -> None:
    file, label = f"{directory}/{name}", f"{cache.label}/sources/{name}"
    lock = f"{directory}/locks/{name.removesuffix('.tar')}"
    with file_locks.locked(lock, waiting=context.stop_if_cancelled):
        if os.path.exists(file):
            return
        disk.remove_tree(unfinished := f"{file}.partial")
        with disk.replacing(file, unfinished):
            sink, plan = FileSink(), FramePlan()
            sink.expect(record.digest, record.size, unfinished, 0o644, label)
            plan.add(cache, record.layout, {record.digest: record.size}, {record.digest}, label)
            plan.fetch(context, sink)
            if name.endswith(".tar"):
                disk.write_atomically(f"{file}.blake3", record.digest.encode())
                share_with_group(f"{file}.blake3")
            add_marks(context.settings.cache, name, record.marks)
            os.utime(unfinished)
