"""Write tar files whose bytes depend only on the names, kinds and contents of their members."""

import contextlib
import os
import struct
import tarfile
from collections.abc import Container, Iterator, Mapping
from typing import BinaryIO

import zstandard
from blake3 import blake3

from derivations.file_tree import Entry
from store.base import disk
from store.base.detect_directory_kind import VIEW_RECORD
from store.objects.generated_trees import DIRECTORY, Node, TreePlan, link_node, listing
from store.objects.hard_link_pool import mode_of
from store.objects.manifest import damaged

_LEVEL = 6
_CHUNK = 1 << 20
_HEADER = struct.Struct("100s 48s 8s c 100s 255s")


def is_export_archive(file: str) -> bool:
    """Whether `file` is an archive that `store export` wrote.

    Those are sorted, so our metadata comes before any store path, and little is read.
    """
    with (
        contextlib.suppress(zstandard.ZstdError, tarfile.TarError),
        zstandard.open(file, "rb") as stream,
        tarfile.open(fileobj=stream, mode="r|") as tar,
    ):
        for member in tar:
            if member.name == VIEW_RECORD:
                return True
            if member.name.partition("/")[0] > VIEW_RECORD:
                break
    return False


def write_archive(directory: str, file: BinaryIO, threads: int) -> None:
    # zstd gives the same bytes with any number of threads but none.
    compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True, threads=max(threads, 1))
    with compressor.stream_writer(file, closefd=False) as stream:
        for chunk in tar_chunks(files_in(directory)):
            stream.write(chunk)


def files_in(directory: str, known: Mapping[str, Node] = {}) -> TreePlan:
    """Plan a copy of all that lies in `directory`. The `known` files are taken from elsewhere."""
    plan = dict(known)
    for found in disk.walk(directory):
        name = found.path[len(directory) + 1 :]
        if found.is_symlink():
            plan[name] = link_node(os.readlink(found.path))
        elif found.is_dir():
            plan[name] = DIRECTORY
        elif name not in known:
            plan[name] = node_of(found.path)
    return plan


def node_of(file: str) -> Node:
    """Plan a copy of `file`, whose digest is not known."""
    status = os.stat(file)
    return Node(Entry("exec" if status.st_mode & 0o100 else "file", "", status.st_size), file)


def tar_chunks(plan: TreePlan, shared: Container[str] = ()) -> Iterator[bytes]:
    """Yield a plain tar file of `plan`. The directories `shared` are open to all, as /tmp is.

    Raises StoreError if a file does not have the digest that `plan` gives for it.
    """
    tree, size = listing(plan), 0
    for name in sorted(tree, key=lambda name: os.fsencode(name).split(b"/")):
        yield (header := _headers(name, entry := tree[name], name in shared))
        size += len(header)
        if entry.is_file:
            yield from _content(plan[name])
            yield (padding := bytes(-entry.size % tarfile.BLOCKSIZE))
            size += entry.size + len(padding)
    end = 2 * tarfile.BLOCKSIZE
    yield bytes(end + -(size + end) % tarfile.RECORDSIZE)


def _headers(name: str, entry: Entry, is_shared: bool) -> bytes:
    """Return what precedes a member in GNU's format. tarfile takes five times as long for it."""
    own = os.fsencode(f"{name}/" if entry.kind == "dir" else name)
    target = os.fsencode(entry.value) if entry.kind == "link" else b""
    blocks = []
    for kind, text in ((tarfile.GNUTYPE_LONGLINK, target), (tarfile.GNUTYPE_LONGNAME, own)):
        if len(text) > tarfile.LENGTH_NAME:
            blocks.append(_header(b"././@LongLink", kind, 0, len(text) + 1, 0))
            blocks.append(text + bytes(tarfile.BLOCKSIZE - len(text) % tarfile.BLOCKSIZE))
    if entry.is_file:
        blocks.append(_header(own, tarfile.REGTYPE, mode_of(entry), entry.size, disk.EPOCH))
    else:
        kind = tarfile.SYMTYPE if target else tarfile.DIRTYPE
        blocks.append(_header(own, kind, 0o1777 if is_shared else 0o755, 0, disk.EPOCH, target))
    return b"".join(blocks)


def _header(name: bytes, kind: bytes, mode: int, size: int, time: int, link: bytes = b"") -> bytes:
    length = b"%011o\0" % size if size < 8**11 else b"\x80" + size.to_bytes(11)
    numbers = b"%07o\0%07o\0%07o\0%s%011o\0" % (mode, 0, 0, length, time)
    name, link = name[: tarfile.LENGTH_NAME], link[: tarfile.LENGTH_LINK]
    # The checksum counts its own field as eight spaces.
    checksum = sum(name + numbers + b" " * 8 + kind + link + tarfile.GNU_MAGIC)
    return _HEADER.pack(name, numbers, b"%06o\0 " % checksum, kind, link, tarfile.GNU_MAGIC)


def _content(node: Node) -> Iterator[bytes]:
    entry, content = node
    if isinstance(content, bytes):
        yield content
        return
    digest, left = blake3(), entry.size
    with disk.opened(content) as descriptor:
        while left and (chunk := os.read(descriptor, min(left, _CHUNK))):
            if entry.value:
                digest.update(chunk)
            left -= len(chunk)
            yield chunk
    if left or entry.value not in ("", digest.hexdigest()):
        raise damaged(content, "it was changed after it was stored")
