"""The copy of a store path that an audit is about: in a directory, or in a cache."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from derivations.addresses import parse_address
from derivations.errors import InputError
from derivations.tree import Tree
from store.base import disk
from store.base.directory_kinds import CACHE_HEADER
from store.context import Context
from store.errors import StoreError
from store.objects.manifest import Manifest
from store.objects.path import StorePath, path_below
from store.objects.pool import mode_of
from store.objects.sites import mapped_back
from store.verify.compare_files import Damage, Scan
from store.verify.find_damage import scan_path

if TYPE_CHECKING:
    from store.cache.format.signed_path import Offer


class Subject(msgspec.Struct, frozen=True):
    """`fetch` writes files, named by its keys, to its values in placeholder form."""

    location: str
    manifest: Manifest
    tree: Tree
    fetch: Callable[[Mapping[str, str]], None]


class DamagedError(Exception):
    """The files are not those that their own manifest lists, so no rebuild could vouch for them."""

    def __init__(self, damage: Sequence[Damage]) -> None:
        self.damage = damage


Finder = Callable[[str], Subject]


def is_cache(against: str) -> bool:
    return "://" in against or bool(against and os.path.exists(f"{against}/{CACHE_HEADER}"))


def finder(context: Context, against: str) -> Finder:
    """Looks for relative paths in the tree `against`, or else in the store."""
    if not against:
        return partial(_in_folder, context, "")
    if not os.path.isdir(against):
        parse_address(against, "--against", paths=True)
        raise InputError(
            "not-a-tree",
            f"--against {against} is neither a directory nor a file nor a cache's address",
            "name the top of a store, an export or a published area, provenance, or a URL",
        )
    return partial(_in_folder, context, os.path.realpath(against))


def subject_of(path: StorePath) -> Subject:
    return Subject(path.location, path.manifest, path.tree, partial(_copy_out, path))


def offered_subject(offer: "Offer") -> Subject:
    return Subject(offer.cache.label, offer.manifest, offer.tree, offer.fetch_files)


def copy_in(context: Context, root: str, relative: str) -> StorePath | None:
    """Find a path below `root` and then in its baselines; with no `root`, in the store."""
    if not root:
        return context.store.acquire(relative)
    from store.objects.area import with_baselines

    return next(filter(None, (path_below(r, relative) for r in with_baselines([root]))), None)


def damage_in(path: StorePath, own: bool) -> list[Damage]:
    """Rehash `path` alone. `own` says that it lies in our store."""
    scan_path(scan := Scan(own), path, {})
    scan.wait()
    return [damage for damage in scan.damage if damage.problem != "dependency"]


def _in_folder(context: Context, root: str, relative: str) -> Subject:
    if not (found := copy_in(context, root, relative)):
        raise StoreError("absent", f"{relative} is not in {root or context.store.root}")
    path = StorePath(found.root, relative)
    if damage := damage_in(path, own=path.root == context.store.root):
        raise DamagedError(damage)
    return subject_of(path)


def _copy_out(path: StorePath, targets: Mapping[str, str]) -> None:
    for name, target in targets.items():
        entry, source = path.tree[name], f"{path.location}/{name}"
        # `repair` also asks damaged paths, where anything may lie in a file's place.
        if os.path.islink(source) or not (os.path.isfile(source) and os.access(source, os.R_OK)):
            continue
        if entry.sites:
            chunks = mapped_back(source, entry, path.site_values)
            disk.write_chunks(target, chunks, mode_of(entry))
        else:
            disk.link_or_copy(source, target)
