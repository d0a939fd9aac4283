"""Find a store path in a directory or a binary cache, and read its files to audit or repair."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from derivations.errors import InputError
from derivations.file_tree import Tree
from derivations.url_parsing import parse_address
from store.base import disk
from store.base.detect_directory_kind import CACHE_HEADER
from store.context import Context
from store.errors import StoreError
from store.objects.embedded_prefixes import mapped_back
from store.objects.hard_link_pool import mode_of
from store.objects.manifest import Manifest
from store.objects.store_path import StorePath, path_below
from store.verify.compare_files import Damage, Scan
from store.verify.find_damage import scan_path

if TYPE_CHECKING:
    from store.cache.format.read_signed_store_path import Offer


class PathFiles(msgspec.Struct, frozen=True):
    """A copy of a store path, on disk or in a cache, whose files can be read.

    `fetch({name: target})` writes those files as they were built, before any relocation.
    """

    location: str
    manifest: Manifest
    tree: Tree
    fetch: Callable[[Mapping[str, str]], None]


# Takes a relative path. Returns its files, or their damage if they do not match their manifest.
Finder = Callable[[str], PathFiles | list[Damage]]


def is_cache(against: str) -> bool:
    return "://" in against or bool(against and os.path.exists(f"{against}/{CACHE_HEADER}"))


def finder(context: Context, against: str) -> Finder:
    """Return a function that looks up a store path and checks its files against their digests.

    It looks in the directory `against` or, if that is empty, in the store.
    """
    if not against:
        return partial(_in_directory, context, "")
    if not os.path.isdir(against):
        parse_address(against, "--against", paths=True)
        raise InputError(
            "not-a-tree",
            f"--against {against} is neither a directory nor a file nor a cache's address",
            "name the top of a store, an export or a published area, provenance, or a URL",
        )
    return partial(_in_directory, context, os.path.realpath(against))


def files_of(path: StorePath) -> PathFiles:
    return PathFiles(path.location, path.manifest, path.tree, partial(_copy_out, path))


def offered_files(offer: "Offer") -> PathFiles:
    return PathFiles(offer.cache.label, offer.manifest, offer.tree, offer.fetch_files)


def copy_in(context: Context, root: str, relative: str) -> StorePath | None:
    """Find the store path `relative` in the directory `root` or those that it builds on.

    If `root` is empty, look in the store.
    """
    if not root:
        return context.store.acquire(relative)
    from store.objects.published_area import with_baselines

    return next(filter(None, (path_below(r, relative) for r in with_baselines([root]))), None)


def damage_in(path: StorePath, own: bool) -> list[Damage]:
    """Check the files of `path` against their digests, and return the faults.

    `own` says that it lies in our store, where modes and links must be exact too.
    """
    scan_path(scan := Scan(own), path, {})
    scan.wait()
    return [damage for damage in scan.damage if damage.problem != "dependency"]


def _in_directory(context: Context, root: str, relative: str) -> PathFiles | list[Damage]:
    if not (found := copy_in(context, root, relative)):
        raise StoreError("absent", f"{relative} is not in {root or context.store.root}")
    path = StorePath(found.root, relative)
    return damage_in(path, own=path.root == context.store.root) or files_of(path)


def _copy_out(path: StorePath, targets: Mapping[str, str]) -> None:
    for name, target in targets.items():
        entry, source = path.tree[name], f"{path.location}/{name}"
        # A repair also reads damaged paths, where anything may lie in a file's place.
        if os.path.islink(source) or not (os.path.isfile(source) and os.access(source, os.R_OK)):
            continue
        if entry.sites:
            chunks = mapped_back(source, entry, path.site_values)
            disk.write_chunks(target, chunks, mode_of(entry))
        else:
            disk.link_or_copy(source, target)
