"""Gather the store paths to scan: of named packages, an export, a published area or a cache."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from derivations.derivation import Step, closure
from derivations.errors import InputError
from derivations.graph_walk import chain_to, first_users
from store.cache.transfer.path_lookup import Caches
from store.cache.upkeep.read_all_metadata import Inventory
from store.context import Context
from store.objects.generated_trees import read_tree_record
from store.objects.published_area import Release, current_key, read_area
from store.objects.removal.strict_listing_for_gc import every_path
from store.objects.store_path import StorePath, closure_of, path_at
from store.objects.store_path_syntax import is_store_path, name_of
from store.realise.rebuild_in_empty_store import step_of
from store.realise.resolve_names import Request, all_steps, existing, names_directory
from store.verify.check_views import is_export, members_of
from store.verify.read_store_path_files import PathFiles, files_of, is_cache, offered_files


class Scanned(NamedTuple):
    """A store path to scan. `chain` has the packages that lead to it, and ends with its own name.

    `step` is its build, if a recipe here gives it. `on_disk` is None for a path in a cache.
    `only_in` has the earlier releases of the scanned area that hold it, if no current one does.
    """

    files: PathFiles
    chain: list[str]
    step: Step | None
    on_disk: StorePath | None
    only_in: tuple[str, ...]


def paths_to_scan(context: Context, request: Request, trust: Sequence[str]) -> list[Scanned]:
    """Return all that the names of `request` hold or need at run time, the nearest first."""
    caches = [
        name
        for name in request.names
        if is_cache(name) and ("://" in name or names_directory(context, name))
    ]
    if trust and not caches:
        raise InputError("usage", "--trust has no effect unless a cache is scanned", "leave it out")
    files: dict[str, PathFiles] = {}
    tops: list[StorePath] = []
    names = []
    earlier: dict[str, tuple[str, ...]] = {}
    for name in request.names:
        if name in caches:
            files |= _in_cache(context, name, trust)
        elif names_directory(context, name):
            tops += _in_directory(name)
            if len(request.names) == 1:
                earlier = _only_in_earlier_releases(name)
        else:
            names.append(name)
    request = msgspec.structs.replace(request, names=names)
    on_disk = {path.path: path for path in closure_of([*tops, *existing(context, request)])}
    files |= {name: files_of(path) for name, path in on_disk.items()}

    def needs(path: str) -> list[str]:
        return [used.path for used in files[path].manifest.requires if used.path in files]

    needed = {used for path in files for used in needs(path)}
    users = first_users([path for path in files if path not in needed], needs)
    steps = {step.path: step for step in all_steps(context, request)}
    for path in users:
        derivation = files[path].manifest.derivation
        if path not in steps and (found := step_of(context, path, (), derivation)):
            steps |= {step.path: step for step in closure([found]) if not step.is_stored}
    return [
        Scanned(
            files[p],
            list(map(name_of, chain_to(p, users))),
            steps.get(p),
            on_disk.get(p),
            earlier.get(p, ()),
        )
        for p in users
    ]


def _in_directory(name: str) -> list[StorePath]:
    directory = os.path.realpath(name)
    if path := path_at(directory):
        return [path]
    if is_export(directory):
        # By its record, so that a path which has gone is an error.
        return list(members_of(directory, read_tree_record(directory)).values())
    found = every_path(directory)
    if area := read_area(directory):
        # A release may take a package from a baseline, to which no path here leads.
        for release in area.releases:
            for root, paths in release.places(directory).items():
                found += [StorePath(root, path) for path in paths if is_store_path(path)]
    if not found:
        hint = "name a package, a store path, an export, a published area or view, or a cache"
        raise InputError("not-a-tree", f"{name} holds no store paths", hint)
    return found


def _only_in_earlier_releases(directory: str) -> dict[str, tuple[str, ...]]:
    """Map each path of an area that no current release uses to the releases that do use it."""
    if not (area := read_area(directory)):
        return {}
    holders: dict[str, list[Release]] = {}
    for release in area.releases:
        for path in chain(*release.places(directory).values()):
            holders.setdefault(path, []).append(release)
    # By the links, as those are what users follow.
    current = {current_key(directory, view) for view in area.views}
    return {
        path: tuple(release.label for release in releases)
        for path, releases in holders.items()
        if all(release.view and release.key not in current for release in releases)
    }


def _in_cache(context: Context, url: str, trust: Sequence[str]) -> Iterator[tuple[str, PathFiles]]:
    """Yield each path of a cache. Raises CacheError for one that no trusted key has signed."""
    caches = Caches(context, [url], trust, for_audit=True)
    for failure in caches.failures.values():
        raise failure
    inventory = Inventory(context, caches.transports[0], caches.keys)
    for problem in inventory.problems:
        raise InputError(problem.reason, f"{problem.object}: {problem.message}", problem.hint)
    caches.ask_ahead(paths := list(inventory.paths))
    return ((path, offered_files(caches.offer(path))) for path in paths)
