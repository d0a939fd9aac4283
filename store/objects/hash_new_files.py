"""List and hash the files of a directory that is to become a store path."""

import mmap
import os

from blake3 import blake3

from derivations.file_hashing import LARGE_FILE, file_digest, map_files
from derivations.file_tree import Entry, Tree
from derivations.sources.hash_local_files import HostInput
from store.base import disk
from store.objects.file_digest_cache import ScannedFiles, finish_and_list
from store.objects.generated_trees import lay_out_without_files
from store.objects.hard_link_pool import mode_of

# Small enough to stay in a core's own cache between reading, hashing and writing.
_CHUNK = 1 << 19
# The disk starts on each piece of this size at once, so that the final sync has little to wait for.
_WRITTEN_BACK = 8 << 20


def read_finished(
    directory: str, imported_as: str = "", scanned: ScannedFiles | None = None
) -> Tree:
    """List and hash the files of `directory`, and give them their final mode and time in place.

    If it holds imported registry packages, `imported_as` is the name of their recipe. Files that
    `scanned` knows are not read.
    """
    members = finish_and_list(directory, scanned or ScannedFiles())
    return {name: member.entry(imported_as) for name, member in members.items()}


def copy_and_list(host: HostInput, directory: str) -> Tree:
    """Copy the files `host` into the new `directory`, and list the very bytes that were written.

    The files get their final mode and time. They are not searched for prefixes to relocate.
    """
    lay_out_without_files(host.tree, directory)

    def copy(path: str) -> Entry:
        entry, file = host.tree[path], f"{directory}/{path}"
        with disk.opened(host.files[path]) as reader, disk.creating(file, mode_of(entry)) as writer:
            if entry.size >= LARGE_FILE and disk.clone(reader, writer):
                digest, size = file_digest(file), os.fstat(writer).st_size
            else:
                digest, size = _copy_hashing(reader, writer, entry.size)
        return Entry(entry.kind, digest, size)

    paths = list(host.files)
    entries = map_files(copy, paths, lambda path: host.tree[path].size)
    return host.tree | dict(zip(paths, entries, strict=True))


def _copy_hashing(reader: int, writer: int, expected: int) -> tuple[str, int]:
    hasher, size, sent = blake3(), 0, 0
    buffer = memoryview(bytearray(max(min(expected + 1, _CHUNK), mmap.PAGESIZE)))
    while count := os.readv(reader, [buffer]):
        hasher.update(buffer[:count])
        disk.write_at(writer, buffer[:count], size)
        size += count
        if size - sent >= _WRITTEN_BACK:
            disk.start_writing_back(writer, sent, size - sent)
            sent = size
    return hasher.hexdigest(), size
