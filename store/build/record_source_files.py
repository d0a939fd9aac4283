"""Record the files in a build's local source directories, so that we can later say what changed."""

import contextlib
import glob
import json
import os
from collections.abc import Iterator

import msgspec

from derivations.derivation import Derivation, Step
from derivations.file_tree import Tree
from store.base import disk
from store.objects.local_store import Store
from store.objects.store_path_syntax import SOURCES_SUFFIX

# Each entry's kind, and its digest or link text.
Listing = dict[str, str]


class Attempted(msgspec.Struct, frozen=True):
    """The record of a started build, with the listing of each source directory by its digest."""

    derivation: Derivation
    folders: dict[str, Listing]


def listing_of(tree: Tree) -> Listing:
    return {name: f"{entry.kind} {entry.value}" for name, entry in tree.items()}


def directories_of(step: Step) -> dict[str, Listing]:
    own = (origin for origin in step.sources if origin.input.kind == "folder")
    return {origin.input.digest: listing_of(origin.host.tree) for origin in own if origin.host}


def record_sources(store: Store, step: Step) -> None:
    """Record the files in the local source directories of the build `step`, beside its log."""
    file = store.log_file(step.path).removesuffix(".log") + SOURCES_SUFFIX
    write_json(file, Attempted(step.derivation, directories_of(step)))


def attempts(store: Store, path: str) -> Iterator[tuple[str, Attempted]]:
    """Yield the path and record of each build of the same package as `path`, latest first."""
    for file in latest_files(store, path, SOURCES_SUFFIX):
        with contextlib.suppress(OSError, ValueError):
            found = msgspec.convert(json.loads(disk.read_bytes(file)), Attempted)
            name = os.path.basename(file).removesuffix(SOURCES_SUFFIX)
            yield f"{os.path.dirname(path)}/{name}", found


def latest_files(store: Store, path: str, suffix: str) -> list[str]:
    """Return the log files ending in `suffix` of all builds of `path`'s package, latest first."""
    files = glob.glob(f"{glob.escape(os.path.dirname(store.log_file(path)))}/*{suffix}")
    return sorted(files, key=os.path.getmtime, reverse=True)


def write_json(file: str, record: msgspec.Struct) -> None:
    """Write `record` as JSON, even if it holds file names that are not UTF-8."""
    os.makedirs(os.path.dirname(file), exist_ok=True)
    disk.write_atomically(file, json.dumps(msgspec.to_builtins(record)).encode())
