"""Upload the file contents that a binary cache lacks, as compressed frames joined into packs."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache as memoised
from functools import partial
from typing import TypeVar

import msgspec
import zstandard
from blake3 import blake3

from derivations.file_hashing import streamed_digest
from store.base import disk
from store.base.cache_directory_layout import cache_directory
from store.base.units import size_text
from store.cache.batches import batches
from store.cache.errors import unless_damaged
from store.cache.format.read_packs import FrameContents
from store.cache.format.signed_records import (
    FORMAT,
    FRAME_SIZE,
    MAX_PACK_SIZE,
    Body,
    Digest,
    Extent,
    InFrame,
    InPack,
    Layout,
)
from store.cache.transports.base_class_and_directory import Writable
from store.context import Context, map_threads
from store.errors import StoreError

# Before compression. A thread holds one pack at a time, which is what bounds memory.
PACK_SIZE = 16 << 20
_CHUNKS_A_PACK = 1 << 16
_MAX_INDEX_SIZE = 8 << 20
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(3, window_log=22)
_T = TypeVar("_T")
_R = TypeVar("_R")

# The first half of a blob's digest, and which FRAME_SIZE bytes of it.
_Key = tuple[bytes, int]
# A pack's digest, a frame's offset and length in it, and an offset in that frame.
_Place = tuple[str, int, int, int]


class Blob(msgspec.Struct, frozen=True, gc=False):
    """The content of one file to upload. `source` is the bytes, or returns the file's path."""

    digest: str
    size: int
    source: bytes | Callable[[], str]

    def chunks(self) -> list[tuple[_Key, int]]:
        short = bytes.fromhex(self.digest[:32])
        if 0 < self.size <= FRAME_SIZE:
            return [((short, 0), self.size)]
        starts = enumerate(range(0, self.size, FRAME_SIZE))
        return [((short, number), min(FRAME_SIZE, self.size - start)) for number, start in starts]


class _PackIndex(msgspec.Struct, frozen=True, array_like=True):
    """Lists the chunks in one pack (a cache's archive of file contents), so none is sent twice."""

    format: int
    pack: Digest
    # Each frame's length in the pack, and the key and size of each chunk in it.
    frames: list[tuple[InPack, list[tuple[bytes, int, InFrame]]]]


_Frame = list[tuple[_Key, int, Blob]]


class PackedFrames:
    """Keeps in `directory` those of a cache's compressed frames that are among the `planned` ones.

    A copy sends them as they are, so it must first check the digests of the blobs that they hold.
    """

    def __init__(self, directory: str, planned: Sequence[_Frame]) -> None:
        self.planned = planned
        self._directory = directory
        self._wanted = set(map(_contents_of, planned))
        self._kept: dict[FrameContents, str] = {}

    def keep(self, packed: memoryview, contents: FrameContents) -> bool:
        """Keep the frame `packed` if it can be sent as it is, and return whether it can."""
        # A frame that is padded might not fit into a pack.
        if contents not in self._wanted or len(packed) >= sum(size for _, _, size in contents):
            return False
        file = f"{self._directory}/frame-{os.urandom(8).hex()}"
        disk.write_new(file, bytes(packed))
        self._kept[contents] = file
        return True

    def file_of(self, frame: _Frame) -> str | None:
        return self._kept.get(_contents_of(frame))


class Packer:
    """Uploads file contents to a binary cache in compressed archives, called packs.

    Chunks that the cache has already are reused. With `repair`, an existing pack is downloaded and
    hashed before any of it is reused.
    """

    def __init__(self, context: Context, cache: Writable, repair: bool = False) -> None:
        self._context = context
        self._cache = cache
        self._repair = repair
        self._sizes = cache.sizes("packs")
        self._places: dict[_Key, _Place] = {}
        self._sought: set[_Key] = set()
        self._trusted: set[str] = set()
        self._is_sound = memoised(self._hashes_right)
        # Indexes never change, so each is downloaded once.
        address = blake3(os.fsencode(cache.label)).hexdigest(length=16)
        self._copies_name = f"pack-indexes/{address}"
        self._copies = f"{context.settings.cache}/{self._copies_name}"

    def map(self, request: Callable[[_T], _R], items: Sequence[_T]) -> list[_R]:
        """As `Transport.map`, but a repair gets few threads, as each may read a whole pack."""
        if self._repair:
            return map_threads(self._context, request, items)
        return self._cache.map(self._context, request, items)

    def holds(self, record: Body) -> bool:
        return all(self._has_pack(*pack) for layout in record.layouts for pack in layout.packs)

    def avoid(self, packs: Iterable[str]) -> None:
        """Never reuse content from these archives of the cache. Call before `lacking` or `send`."""
        for pack in packs:
            self._sizes.pop(pack, None)

    def trust(self, packs: Iterable[str]) -> None:
        """Reuse content from these archives of the cache without hashing it, even with `repair`."""
        self._trusted.update(packs)

    def lacking(self, blobs: Sequence[Blob]) -> set[str]:
        """Return the digests of those `blobs` of which the cache lacks any part."""
        wanted = {k: size for blob in blobs for k, size in blob.chunks() if k not in self._sought}
        if wanted:
            self._find(wanted)
            self._sought.update(wanted)
        return {b.digest for b in blobs if any(key not in self._places for key, _ in b.chunks())}

    def indexed(self) -> dict[str, tuple[str, dict[int, int]]]:
        """Read the indexes of the cache's packs (archives of compressed frames).

        Maps each readable index to its pack, and to the frames' uncompressed sizes by offset.
        """

        def summed(name: str) -> tuple[str, dict[int, int]] | None:
            if (index := self._read_index(name)) is None:
                return None
            sizes: dict[int, int] = {}
            for _, size, (_, offset, _, start) in _places(index):
                sizes[offset] = start + size
            return index.pack, sizes

        found = map_threads(self._context, summed, names := self._index_names())
        return {name: one for name, one in zip(names, found, strict=True) if one}

    def plan(self, groups: Sequence[Sequence[Blob]]) -> list[_Frame]:
        """Divide what the cache lacks of `groups` into the frames that `send` will write."""
        self.lacking([blob for group in groups for blob in group])
        frames: list[_Frame] = []
        planned = set(self._places)
        for group in groups:
            room = 0
            for blob in group:
                for key, size in blob.chunks():
                    if key not in planned:
                        planned.add(key)
                        if size > room or len(frames[-1]) == _CHUNKS_A_PACK:
                            frames.append([])
                            room = FRAME_SIZE
                        frames[-1].append((key, size, blob))
                        room -= size
        return frames

    def send(
        self, groups: Sequence[Sequence[Blob]], packed: PackedFrames | None = None
    ) -> list[Layout]:
        """Upload what the cache lacks of each group of file contents, and return where each lies.

        Groups may share an archive but no compressed frame, so each can be read alone.
        `packed` must have been made with the `plan` of these groups.
        """
        frames = packed.planned if packed else self.plan(groups)
        # No thread sees all of a large file, and a wrong chunk in the cache would be reused.
        to_pack = [frame for frame in frames if not (packed and packed.file_of(frame))]
        large = {b.digest: b for frame in to_pack for _, _, b in frame if b.size > FRAME_SIZE}
        map_threads(self._context, _check_large, list(large.values()))
        packs = batches(frames, _frame_size, _CHUNKS_A_PACK, PACK_SIZE, len)
        map_threads(self._context, partial(self._write, packed), list(packs), title="push")
        return [self._layout(group) for group in groups]

    def _has_pack(self, pack: str, size: int) -> bool:
        unread = not self._repair or pack in self._trusted
        return self._sizes.get(pack) == size and (unread or self._is_sound(pack))

    def _hashes_right(self, pack: str) -> bool:
        if blake3(self._cache.read(f"packs/{pack}", MAX_PACK_SIZE) or b"").hexdigest() == pack:
            return True
        self._context.reporter.warn(f"{self._cache.label}/packs/{pack} is damaged")
        return False

    def _index_names(self) -> list[str]:
        names = sorted(self._cache.sizes("indexes"))
        cache_directory(self._context.settings.cache, self._copies_name)
        for stale in set(os.listdir(self._copies)).difference(names):
            if re.fullmatch("[0-9a-f]{64}", stale):
                disk.remove_tree(f"{self._copies}/{stale}")
        return names

    def _find(self, wanted: Mapping[_Key, int]) -> None:
        def search(name: str) -> dict[_Key, _Place]:
            if (index := self._read_index(name)) is None:
                return {}
            found = {key: at for key, size, at in _places(index) if wanted.get(key) == size}
            if found and not self._has_pack(index.pack, sum(size for size, _ in index.frames)):
                # An unlisted pack may be one that another pusher has written since.
                if index.pack in self._sizes:
                    self._cache.delete(f"indexes/{name}")
                return {}
            return found

        for found in self.map(search, self._index_names()):
            self._places |= found

    def _read_index(self, name: str) -> _PackIndex | None:
        """Return the list of chunks in one of the cache's archives, or None if it is unusable.

        A local copy is used if there is one.
        """
        copy, data = f"{self._copies}/{name}", b""
        if len(name) != 64 or not name.isalnum():
            return None
        with contextlib.suppress(FileNotFoundError):
            data = disk.read_bytes(copy)
        if blake3(data).hexdigest() != name:
            with unless_damaged():
                data = self._cache.read(f"indexes/{name}", _MAX_INDEX_SIZE) or b""
            if blake3(data).hexdigest() != name:
                return None
            self._keep_copy(name, data)
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            index = msgspec.msgpack.decode(data, type=_PackIndex)
            return index if index.format == FORMAT else None
        return None

    def _keep_copy(self, name: str, data: bytes) -> None:
        with contextlib.suppress(OSError), open(f"{self._copies}/{name}", "wb") as file:
            file.write(data)

    def _write(self, packed: PackedFrames | None, frames: list[_Frame]) -> None:
        compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)

        def compressed(frame: _Frame) -> bytes:
            if packed and (file := packed.file_of(frame)):
                return disk.read_bytes(file)
            return compressor.compress(b"".join(_read(*chunk) for chunk in frame))

        parts = list(map(compressed, frames))
        rows = [
            (len(part), [(*key, size) for key, size, _ in frame])
            for part, frame in zip(parts, frames, strict=True)
        ]
        data = b"".join(parts)
        del parts
        index = _PackIndex(FORMAT, blake3(data).hexdigest(), rows)
        self._cache.write(f"packs/{index.pack}", data)
        name = blake3(encoded := msgspec.msgpack.encode(index)).hexdigest()
        self._cache.write(f"indexes/{name}", encoded)
        self._keep_copy(name, encoded)
        self._sizes[index.pack] = len(data)
        self._trusted.add(index.pack)
        self._places.update({key: place for key, _, place in _places(index)})
        self._context.reporter.update("push", f"sent {size_text(self._cache.bytes_sent)}")

    def _layout(self, blobs: Sequence[Blob]) -> Layout:
        numbers: dict[str, int] = {}
        rows: list[list[int]] = []
        for blob in blobs:
            for key, size in blob.chunks():
                pack, offset, length, start = self._places[key]
                frame = [numbers.setdefault(pack, len(numbers)), offset, length]
                if rows and rows[-1][:3] == frame and rows[-1][3] + rows[-1][4] == start:
                    rows[-1][4] += size
                else:
                    rows.append([*frame, start, size])
        packs = tuple((pack, self._sizes[pack]) for pack in numbers)
        return Layout(packs, tuple(Extent(*row) for row in rows))


def _places(index: _PackIndex) -> Iterator[tuple[_Key, int, _Place]]:
    offset = 0
    for length, chunks in index.frames:
        start = 0
        for short, number, size in chunks:
            if start + size <= FRAME_SIZE:
                yield (short, number), size, (index.pack, offset, length, start)
            start += size
        offset += length


def _contents_of(frame: _Frame) -> FrameContents:
    return tuple((blob.digest, key[1] * FRAME_SIZE, size) for key, size, blob in frame)


def _frame_size(frame: _Frame) -> int:
    return sum(size for _, size, _ in frame)


def _read(key: _Key, size: int, blob: Blob) -> bytes:
    start = key[1] * FRAME_SIZE
    if isinstance(blob.source, bytes):
        return blob.source[start : start + size]
    whole = size == blob.size
    file = blob.source()
    try:
        with disk.opened(file) as descriptor:
            data = os.pread(descriptor, size + whole, start)
    except FileNotFoundError:
        raise _changed(file) from None
    if len(data) != size or (whole and blake3(data).hexdigest() != blob.digest):
        raise _changed(file)
    return data


def _check_large(blob: Blob) -> None:
    if not isinstance(blob.source, bytes):
        file = blob.source()
        if not os.path.exists(file) or streamed_digest(file) != blob.digest:
            raise _changed(file)


def _changed(file: str) -> StoreError:
    return StoreError(
        "damaged",
        f"{file} is missing or lacks the digest that its manifest gives, so it was not pushed",
        "run `store verify --repair`",
    )
