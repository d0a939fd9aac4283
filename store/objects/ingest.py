"""Hash a finished folder and note its sites."""

import mmap
import os

from blake3 import blake3

from derivations.inputs import read_folder
from derivations.tree import Entry, Tree, map_files
from store.disk import EPOCH
from store.objects.pool import mode_of
from store.objects.sites import Content, find_sites

_MAPPED_FROM = 1 << 20


def read_finished(folder: str, imported_as: str = "") -> Tree:
    """List `folder`, which is ours, and give its files their final mode and time."""
    found = read_folder(folder, keep_links=["*"], hash_files=False)

    def finish(path: str) -> Entry:
        entry, file = found.tree[path], found.files[path]
        os.chmod(file, mode_of(entry))
        os.utime(file, (EPOCH, EPOCH))
        with open(file, "rb", buffering=0) as stream:
            if entry.size < _MAPPED_FROM:
                return _describe(entry, stream.readall(), imported_as)
            with mmap.mmap(stream.fileno(), 0, prot=mmap.PROT_READ) as content:
                return _describe(entry, content, imported_as)

    paths = list(found.files)
    return found.tree | dict(zip(paths, map_files(finish, paths), strict=True))


def _describe(entry: Entry, content: Content, imported_as: str) -> Entry:
    sites = find_sites(content, imported_as)
    binary = bool(sites) and content.find(b"\0", 0) >= 0
    return Entry(entry.kind, blake3(content).hexdigest(), len(content), sites, binary)
