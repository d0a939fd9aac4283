"""Split a store path's file listing into pieces that versions share, and validate listings."""

import re
import zlib

import msgspec
from blake3 import blake3

from derivations.file_tree import Entry, Tree, content_digest
from store.cache.errors import damaged
from store.errors import StoreError
from store.objects.manifest import Manifest, decode_tree, encode_tree

MAX_LISTING_SIZE = 1 << 30
_ROWS_A_PIECE = 256
_DIGEST = re.compile("[0-9a-f]{64}")


def split_listing(data: bytes) -> dict[str, bytes]:
    """Cut a store path's file list into pieces, by digest. A new row changes only one piece."""
    rows = msgspec.msgpack.decode(data, type=list[msgspec.Raw])
    cuts = [0]
    end = len(data) - sum(map(len, rows))
    for row in rows:
        end += len(row)
        if zlib.crc32(row) % _ROWS_A_PIECE == 0:
            cuts.append(end)
    pieces = (data[a:b] for a, b in zip(cuts, [*cuts[1:], len(data)], strict=True))
    return {blake3(piece).hexdigest(): piece for piece in pieces if piece}


def distinct_files(tree: Tree) -> dict[str, int]:
    """Map the digest of each distinct file in `tree` to its size, in the order of the names."""
    files = [(name, entry) for name, entry in tree.items() if entry.is_file]
    files.sort(key=lambda item: item[0].encode(errors="surrogateescape"))
    return {entry.value: entry.size for _, entry in files}


def checked_tree(data: bytes, manifest: Manifest, label: str) -> Tree:
    """Decode a file listing. Raises CacheError if it is malformed or does not match `manifest`."""
    try:
        tree = decode_tree(data, manifest, label)
    except StoreError as error:
        raise damaged(label, error.message.partition(" is damaged: ")[2]) from None
    packages = {manifest.derivation.name, *(used.name for used in manifest.references)}
    sizes: dict[str, int] = {}
    for name, entry in tree.items():
        if not _is_sound(entry, packages) or (
            entry.is_file and sizes.setdefault(entry.value, entry.size) != entry.size
        ):
            raise damaged(label, f"the entry {name!r} is malformed")
    content = content_digest(tree)
    if (
        content != manifest.content
        or manifest.derivation.added not in ("", content)
        or sum(entry.size for entry in tree.values()) != manifest.size
        or encode_tree(tree) != data
    ):
        raise damaged(label, "it does not match the manifest")
    return tree


def _is_sound(entry: Entry, packages: set[str]) -> bool:
    if entry.kind == "dir":
        return not (entry.value or entry.size or entry.sites)
    if entry.kind == "link":
        return bool(entry.value) and "\0" not in entry.value and not (entry.size or entry.sites)
    end = 0
    for site in entry.sites:
        if site.offset < end or not 0 < site.length <= 4096 or site.package not in packages:
            return False
        end = site.offset + site.length
    return end <= entry.size and bool(_DIGEST.fullmatch(entry.value))
