"""Copy an existing directory into the store with no build, as `store add` does."""

import fnmatch
import os
import time
from collections.abc import Sequence

from derivations.derivation import Derivation
from derivations.errors import InputError
from derivations.file_tree import content_digest
from derivations.recipes.recipe import Name, Version
from derivations.sources.git_ignore import FileFilter
from derivations.sources.hash_local_files import read_directory
from store.base.name_checks import require_form
from store.context import Context
from store.objects.hash_new_files import copy_and_list
from store.objects.manifest import GENERATED, Provenance, describe
from store.objects.store_path import StorePath


def add_tree(
    context: Context,
    folder: str,
    name: str,
    version: str,
    platform: str = "",
    keep_links: Sequence[str] = (),
) -> StorePath:
    """Copy a directory into the store as it is, and return its store path.

    Links that leave it are taken as their targets, unless they match `keep_links`. Of a checkout,
    `.git` and what git ignores are left out.
    """
    require_form(name, Name, f"--name cannot be {name!r}")
    require_form(version, Version, f"--version cannot be {version!r}")
    if not os.path.isdir(folder):
        raise InputError("missing-source", f"{folder} is not a directory", "check the path")
    if os.path.lexists(f"{folder}/{GENERATED}"):
        raise InputError(
            "reserved-name", f"{folder}/{GENERATED} is kept for generated files", "move it away"
        )
    facts = context.catalogue.platform(platform)
    file_filter = FileFilter.of(folder)
    if file_filter.rules and not file_filter.rules.has_tracked_files:
        # Such as an installed tree that only happens to lie in a checkout that ignores *.so.
        file_filter = file_filter._replace(rules=None)
    keep_links = [os.path.normpath(pattern) for pattern in keep_links]
    host = read_directory(folder, keep_links=keep_links, file_filter=file_filter, hash_files=False)
    links = [path for path, entry in host.tree.items() if entry.kind == "link"]
    for pattern in keep_links:
        if not fnmatch.filter(links, pattern):
            problem = f"--keep-link {pattern} matches no link in {folder}"
            raise InputError("usage", problem, "give the link's path within that directory")
    for sentence in host.left_out:
        context.reporter.event(name, sentence)
    with context.store.scratch() as scratch:
        tree = copy_and_list(host, f"{scratch}/out")
        for path, entry in tree.items():
            if entry.kind == "link" and not os.path.exists(f"{scratch}/out/{path}"):
                context.reporter.warn(f"the link {folder}/{path} -> {entry.value} leads to nothing")
        derivation = Derivation(name, version, "external", facts, added=content_digest(tree))
        manifest = describe(derivation, tree, Provenance("added", finished=int(time.time())))
        with context.store.making(manifest.path):
            found = context.store.acquire(manifest.path)
            return found or context.store.register(f"{scratch}/out", manifest, tree)
