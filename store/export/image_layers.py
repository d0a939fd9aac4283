"""Compress the layers of container images, and keep them in the store for the next image."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import deflate
import msgspec
from blake3 import blake3

from derivations.file_hashing import file_digest
from derivations.file_tree import Entry
from store.base import disk
from store.context import Context, thread_pools
from store.errors import StoreError
from store.export.reproducible_tar import tar_chunks
from store.objects.generated_trees import Node, TreePlan, file_node, read_tree_record
from store.views.view_cache import cached_view, write_view

# These directories are open to all.
SHARED = ("tmp", "var/tmp")
# A layer is a row of gzip members, each of this much content, so that threads can share the work.
_MEMBER_SIZE = 1 << 20
_MOST_THREADS = 4
_LEVEL = 1
_BLOB, _DIGESTS = "layer.tar.gz", "digests.json"


class LayerSource(NamedTuple):
    """`plan(directory)` returns the files of a layer, and may prepare some in that empty directory.

    `key` is a digest of all that decides what those files are.
    """

    title: str
    key: str
    plan: Callable[[str], TreePlan]


class _Digests(msgspec.Struct, frozen=True):
    key: str
    compressed: str
    plain: str


class Layer(NamedTuple):
    """A finished layer in `file`, with its SHA-256 as it is and before compression."""

    file: str
    digest: str
    plain_digest: str


def make_layer(context: Context, scratch: str, source: LayerSource) -> Layer:
    """Return the layer of `source`, and write it only if the store has no sound copy.

    It lasts as long as the directory `scratch` and the context do.
    """
    os.mkdir(own := f"{scratch}/{os.urandom(8).hex()}")

    def image_layer(key: str) -> TreePlan:
        with context.store.scratch() as directory:
            return _compress(context, key, source.plan(directory), f"{own}/{os.urandom(8).hex()}")

    if context.store.writable:
        # As a view, it is checked by `verify` and collected by gc.
        kept = cached_view(context.store, image_layer, source.key, ())
        if _is_sound(kept, source.key):
            return _read_layer(kept)
        context.reporter.warn(
            f"the image layer {kept} is damaged and is not used; `store verify --repair` removes it"
        )
    write_view(f"{own}/layer", image_layer(source.key), ())
    return _read_layer(f"{own}/layer")


def _is_sound(directory: str, key: str) -> bool:
    try:
        tree = read_tree_record(directory).tree
        is_whole = all(file_digest(f"{directory}/{n}") == tree[n].value for n in (_BLOB, _DIGESTS))
        return is_whole and _read_digests(directory).key == key
    except (StoreError, OSError, KeyError):
        return False


def _read_digests(directory: str) -> _Digests:
    return msgspec.json.decode(disk.read_bytes(f"{directory}/{_DIGESTS}"), type=_Digests)


def _read_layer(directory: str) -> Layer:
    digests = _read_digests(directory)
    return Layer(f"{directory}/{_BLOB}", digests.compressed, digests.plain)


def _compress(context: Context, key: str, files: TreePlan, blob: str) -> TreePlan:
    """Write `files` as a .tar.gz named `blob`, and plan the directory that keeps it."""
    plain, compressed, for_record = hashlib.sha256(), hashlib.sha256(), blake3()
    pieces = _of_equal_size(tar_chunks(files, SHARED))
    threads = min(_MOST_THREADS, context.settings.jobs)

    def members() -> Iterator[bytes]:
        with thread_pools(threads) as (pool,):
            while batch := list(islice(pieces, 2 * threads)):
                context.stop_if_cancelled()
                for piece, member in zip(batch, pool.map(gzip_member, batch), strict=True):
                    plain.update(piece)
                    compressed.update(member)
                    for_record.update(member)
                    yield member

    disk.write_chunks(blob, members(), 0o444)
    digests = _Digests(key, compressed.hexdigest(), plain.hexdigest())
    return {
        _BLOB: Node(Entry("file", for_record.hexdigest(), os.path.getsize(blob)), blob),
        _DIGESTS: file_node(msgspec.json.encode(digests)),
    }


def gzip_member(data: bytes) -> bytes:
    """Compress `data` to bytes that are the same on every machine.

    One version of libdeflate gives the same bytes on all processors, and pyproject.toml pins it.
    ISA-L's bytes depend on the processor, and those of Python's zlib on the system.
    """
    return bytes(deflate.gzip_compress(data, _LEVEL))


def _of_equal_size(chunks: Iterable[bytes]) -> Iterator[bytes]:
    waiting: list[memoryview] = []
    room = _MEMBER_SIZE
    for data in chunks:
        chunk = memoryview(data)
        while len(chunk) >= room:
            yield b"".join([*waiting, chunk[:room]])
            waiting, chunk, room = [], chunk[room:], _MEMBER_SIZE
        waiting.append(chunk)
        room -= len(chunk)
    if room < _MEMBER_SIZE:
        yield b"".join(waiting)
