"""Download chosen files' contents (blobs) out of a binary cache's compressed archives (packs)."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import zstandard
from blake3 import blake3

from derivations.file_hashing import LARGE_FILE, streamed_digest
from store.base.disk import EPOCH, opened, start_writing_back, write_at
from store.base.units import size_text
from store.cache.errors import CacheError, damaged
from store.cache.format.signed_records import FRAME_SIZE, MAX_PACK_SIZE, Layout
from store.cache.transports.base_class_and_directory import Span, Transport
from store.context import Context, map_threads

# A blob's digest, an offset in that blob, and the offset and size of those bytes in a frame.
_Part = tuple[str, int, int, int]
# Takes a blob's digest, an offset in it, the bytes there, and the pack's label.
Sink = Callable[[str, int, memoryview, str], None]
# All that a frame holds, in order: for each part a blob's digest, an offset in it, and a size.
FrameContents = tuple[tuple[str, int, int], ...]
# Takes a frame as it lies in its pack, if all that it holds is wanted.
FrameSink = Callable[[memoryview, FrameContents], None]
# More files than this make a pack one of small files.
_CROWDED = 200
# Up to this many unwanted bytes between two frames cost less than another request.
_MOST_GAP = 4 << 10
# A download up to this size waits for the server's answer longer than for its bytes.
_SMALL_DOWNLOAD = 512 << 10


class _Download(NamedTuple):
    """Compressed frames to read from one archive of a cache. A run is frames that lie together."""

    cache: Transport
    name: str
    runs: list[list[Span]]
    parts: Mapping[Span, list[_Part]]

    @property
    def is_small(self) -> bool:
        start = self.runs[0][0][0] if self.cache.requests_each_range else 0
        return self.runs[-1][-1][1] - start <= _SMALL_DOWNLOAD

    @property
    def is_crowded(self) -> bool:
        return sum(len(self.parts[span]) for run in self.runs for span in run) > _CROWDED


def parts_of(
    layout: Layout, blobs: Mapping[str, int], label: str
) -> Iterator[tuple[str, Span, _Part]]:
    """Yield the cache's archive and compressed frame for each part of the file contents `blobs`.

    Raises CacheError if `layout`, which says where they lie, is bad.
    """
    if sum(blobs.values()) != sum(extent.size for extent in layout.extents) or any(
        e.pack >= len(layout.packs) or not 0 < e.length <= MAX_PACK_SIZE - e.offset
        for e in layout.extents
    ):
        raise damaged(label, "its extents do not fit its content")
    extents, left = iter(layout.extents), 0
    for digest, size in blobs.items():
        done = 0
        while done < size:
            while not left:
                left = (extent := next(extents)).size
            taken = min(left, size - done)
            part = digest, done, extent.start + extent.size - left, taken
            yield layout.packs[extent.pack][0], (extent.offset, extent.offset + extent.length), part
            done, left = done + taken, left - taken


class FramePlan:
    """Collects the parts of a cache's archives to download, so that `fetch` reads each once."""

    def __init__(self) -> None:
        self._packs: dict[tuple[Transport, str], dict[Span, list[_Part]]] = {}

    def add(
        self,
        cache: Transport,
        layout: Layout,
        blobs: Mapping[str, int],
        wanted: Container[str],
        label: str,
    ) -> None:
        """Plan to download the file contents whose digests are `wanted` from `cache`.

        `layout` says where contents lie, and `blobs` has the size of each of those, in order.
        """
        for pack, span, part in parts_of(layout, blobs, label):
            if part[0] in wanted:
                self._packs.setdefault((cache, pack), {}).setdefault(span, []).append(part)

    def fetch(self, context: Context, sink: Sink, frames: FrameSink | None = None) -> None:
        def visit(download: _Download) -> None:
            _read_frames(download, sink, frames)
            context.reporter.update("pull", f"received {size_text(download.cache.bytes_received)}")

        downloads = list(self._downloads())
        large = _in_turns([each for each in downloads if not each.is_small])
        map_threads(context, visit, large, title="pull")
        if small := [download for download in downloads if download.is_small]:
            small[0].cache.map(context, visit, small)

    def _downloads(self) -> Iterator[_Download]:
        for (cache, pack), parts in self._packs.items():
            runs = _runs(sorted(parts), f"{cache.label}/packs/{pack}")
            for own in [[run] for run in runs] if cache.requests_each_range else [runs]:
                yield _Download(cache, f"packs/{pack}", own, parts)


def _in_turns(downloads: Sequence[_Download]) -> list[_Download]:
    """Order `downloads` so that those of small files and those of large files take turns.

    Small files keep the interpreter busy, and large ones the disk. Each kind stays in order, so
    that large files are finished one after another.
    """
    kinds: dict[bool, list[_Download]] = {False: [], True: []}
    for download in downloads:
        kinds[download.is_crowded].append(download)
    turns = [(n / len(kind), each) for kind in kinds.values() for n, each in enumerate(kind)]
    return [download for _, download in sorted(turns, key=lambda turn: turn[0])]


class FileSink:
    """Writes downloaded chunks into files, and checks each file's digest once it is whole.

    If the files are `temporary`, they are not synced.
    """

    def __init__(
        self, finished_large: Callable[[str], None] = lambda digest: None, temporary: bool = False
    ) -> None:
        self._is_synced = not temporary
        self._files: dict[str, tuple[str, int, int]] = {}
        self._written: dict[str, int] = defaultdict(int)
        self._mutex = threading.Lock()
        self._finished_large = finished_large
        # The digests of files that nobody will read. One that arrives in one piece is not written.
        self.check_only: set[str] = set()

    def expect(self, digest: str, size: int, file: str, mode: int, label: str) -> None:
        self._files[digest] = file, size, mode
        if not size:
            self(digest, 0, memoryview(b""), label)

    def __call__(self, digest: str, offset: int, data: memoryview, label: str) -> None:
        file, size, mode = self._files[digest]
        whole = len(data) == size
        if whole and blake3(data).hexdigest() != digest:
            raise _wrong_digest(label, file)
        if whole and digest in self.check_only:
            return
        with opened(file, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW) as descriptor:
            write_at(descriptor, data, offset)
            if len(data) >= LARGE_FILE and self._is_synced:
                start_writing_back(descriptor, offset, len(data))
            if not whole:
                with self._mutex:
                    self._written[digest] += len(data)
                    if self._written[digest] < size:
                        return
                if streamed_digest(file) != digest:
                    raise _wrong_digest(f"{label} or a pack beside it", file)
            os.fchmod(descriptor, mode)
            os.utime(descriptor, (EPOCH, EPOCH))
            if not whole and self._is_synced:
                # The file enters the pool before its path is synced, so it must be synced now.
                os.fsync(descriptor)
        if not whole:
            self._finished_large(digest)


def _runs(frames: Sequence[Span], label: str) -> list[list[Span]]:
    runs: list[list[Span]] = []
    for span in frames:
        if runs and span[0] < runs[-1][-1][1]:
            raise damaged(label, "the frames that are said to lie in it overlap")
        if runs and span[0] <= runs[-1][-1][1] + _MOST_GAP:
            runs[-1].append(span)
        else:
            runs.append([span])
    return runs


def _read_frames(download: _Download, sink: Sink, frames: FrameSink | None) -> None:
    cache, name, runs, parts = download
    label = f"{cache.label}/{name}"
    decompressor = zstandard.ZstdDecompressor()
    replies = cache.read_spans(name, [(run[0][0], run[-1][1]) for run in runs])
    for run, reply in zip(runs, replies, strict=True):
        for first, end in run:
            packed = memoryview(reply)[first - run[0][0] : end - run[0][0]]
            try:
                if not 0 < zstandard.frame_content_size(packed) <= FRAME_SIZE:
                    raise damaged(label, f"a frame does not hold 1 to {FRAME_SIZE} bytes")
                frame = memoryview(decompressor.decompress(packed))
            except zstandard.ZstdError as error:
                raise damaged(label, error) from None
            if frames and (contents := _contents(parts[first, end], len(frame))):
                frames(packed, contents)
            for digest, offset, start, size in parts[first, end]:
                if start + size > len(frame):
                    raise damaged(label, "a frame is shorter than it is said to be")
                sink(digest, offset, frame[start : start + size], label)


def _contents(parts: Sequence[_Part], frame_size: int) -> FrameContents:
    """Return what a frame holds, or nothing unless `parts` cover each of its bytes once."""
    contents, end = [], 0
    for digest, offset, start, size in sorted(parts, key=lambda part: part[2]):
        if start != end:
            return ()
        contents.append((digest, offset, size))
        end += size
    return tuple(contents) if end == frame_size else ()


def _wrong_digest(label: str, file: str) -> CacheError:
    return damaged(label, f"{os.path.basename(file)!r} does not have the digest that was signed")
