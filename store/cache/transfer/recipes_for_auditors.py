"""Push and pull the recipes of store paths, so that an auditor can rebuild from a cache alone.

A build is stored as it was planned, with its patches and local sources. What is read back is
checked against the path's id, so it can be nothing but what that id was made from.
"""

import os
from collections.abc import Sequence
from functools import partial

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from derivations import canonical
from derivations.derivation import Derivation, Origin, Step, derivation_id, relative_path
from derivations.file_tree import Entry, Kind, Tree, content_digest, is_inside
from derivations.graph_walk import by_height, dependencies_first
from derivations.recipes.lockfile import Pin
from derivations.recipes.recipe import Check, Import, Recipe, Source
from derivations.sources.hash_local_files import HostInput
from derivations.url_parsing import public_page
from store.base import disk
from store.cache.errors import CacheError, damaged
from store.cache.format.read_packs import FileSink, FramePlan
from store.cache.format.signed_records import (
    RecipeRecord,
    decode,
    following_moves,
    read_signed,
    record_name,
)
from store.cache.format.write_packs import Blob
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.record_writer import RecordWriter
from store.cache.transfer.source_downloads import named_downloads
from store.cache.transports.base_class_and_directory import Transport
from store.context import Context
from store.objects.manifest import Record
from store.objects.store_path_syntax import id_of, is_store_path

# A name, its kind, its digest or link text, and its size.
_Row = tuple[bytes, Kind, bytes, int]


class _Origin(Record, frozen=True):
    """A build input as a cache stores it, without secrets. `tree` lists a local input's files."""

    source: Source
    tree: list[_Row] | None = None


class _Description(Record, frozen=True):
    derivation: msgspec.Raw
    # Only what is not in the id is used: limits, licences, and the like.
    recipe: Recipe
    # The sources, the patches, and then the check's files.
    origins: list[_Origin]
    pins: tuple[Pin, ...]


def push_recipes(context: Context, writer: RecordWriter, steps: Sequence[Step]) -> None:
    """Upload the recipes of the builds `steps` that the cache lacks.

    Dependencies must come first.
    """
    found = writer.packer.map(lambda step: writer.existing(RecipeRecord, step.path), steps)
    needed = [step for step, (_, is_whole) in zip(steps, found, strict=True) if not is_whole]
    groups = [_blobs(step) for step in needed]
    records: dict[str, RecipeRecord] = {}
    for step, blobs, layout in zip(needed, groups, writer.packer.send(groups), strict=True):
        paths = tuple(dict.fromkeys(need.path for need in step.needs()))
        sources = tuple(name for name, _ in named_downloads(step))
        sizes = tuple((blob.digest, blob.size) for blob in blobs)
        records[step.path] = RecipeRecord(paths, sources, sizes, layout)
    for level in by_height({path: record.needs for path, record in records.items()}):
        writer.packer.map(lambda path: writer.write(path, records[path]), level)


def _blobs(step: Step) -> list[Blob]:
    origins, files = [], {}
    for origin in (*step.sources, *step.patches, *step.check_files):
        rows = None
        if host := origin.host:
            rows = [
                (os.fsencode(n), e.kind, os.fsencode(e.value), e.size) for n, e in host.tree.items()
            ]
            for name, file in host.files.items():
                entry = host.tree[name]
                files[entry.value] = Blob(entry.value, entry.size, partial(str, file))
        origins.append(
            _Origin(replace(origin.source, path=os.path.basename(origin.source.path)), rows)
        )
    # These hold this machine's paths, or addresses with their logins.
    recipe = replace(
        step.recipe,
        homepage=public_page(step.recipe.homepage),
        source=(),
        patches=(),
        imports=step.recipe.imports and Import(step.recipe.imports.registry, ()),
        build=replace(step.recipe.build, script="", file=""),
        check=Check(),
    )
    derivation = msgspec.json.encode(canonical.plain(step.derivation), order="deterministic")
    data = msgspec.json.encode(_Description(msgspec.Raw(derivation), recipe, origins, step.pins))
    return [Blob(blake3(data).hexdigest(), len(data), data), *files.values()]


class CachedRecipes:
    """Reads build steps from `caches`, and keeps their patches and local sources in `directory`."""

    def __init__(self, caches: Caches, directory: str) -> None:
        self._caches = caches
        self._directory = directory
        self._steps: dict[str, Step] = {}

    def step(self, path: str) -> Step:
        """Return the build step of the store `path`, with its dependencies. Raises CacheError."""
        read: dict[str, tuple[RecipeRecord, Step]] = {}

        def needs(wanted: str) -> Sequence[str]:
            if wanted in self._steps:
                return ()
            read[wanted] = self._read(wanted)
            return read[wanted][0].needs

        for needed in dependencies_first([path], needs):
            if needed in read:
                self._steps[needed] = self._linked(*read[needed])
        return self._steps[path]

    def _linked(self, record: RecipeRecord, step: Step) -> Step:
        known = {id_of(path): self._steps[path] for path in record.needs if path in self._steps}
        if known.keys() != {used.id for used in step.derivation.dependencies}:
            raise damaged(step.recipe_path, "its dependencies are not those of its derivation")
        edges = tuple((used.kind, known[used.id]) for used in step.derivation.dependencies)
        return replace(step, dependencies=edges)

    def _read(self, path: str) -> tuple[RecipeRecord, Step]:
        caches = self._caches
        hint = "have its builder run `store push --sources`, or give its recipes with --recipes"
        absent = CacheError("not-cached", f"the cache has no recipe for {path}", hint)
        if not is_store_path(path):
            raise absent
        for cache in caches.reachable():
            for signer in caches.keys:
                if record := read_signed(cache, RecipeRecord, path, signer, caches.keys):
                    name = record_name("recipes", path, signer)
                    label = f"{cache.label}/{name}"
                    following_moves(cache, name, record, partial(self._download, cache, label))
                    return record, _checked_step(path, record, self._directory, label)
        raise next(iter(caches.failures.values()), absent)

    def _download(self, cache: Transport, label: str, record: RecipeRecord) -> None:
        blobs, sink, plan = dict(record.blobs), FileSink(), FramePlan()
        wanted = {digest for digest in blobs if not os.path.exists(f"{self._directory}/{digest}")}
        with self._caches.context.store.scratch() as scratch:
            for digest in wanted:
                sink.expect(digest, blobs[digest], f"{scratch}/{digest}", 0o444, label)
            plan.add(cache, record.layout, blobs, wanted, label)
            plan.fetch(self._caches.context, sink)
            for digest in wanted:
                os.rename(f"{scratch}/{digest}", f"{self._directory}/{digest}")


def _checked_step(path: str, record: RecipeRecord, directory: str, label: str) -> Step:
    """Decode a cached build step, without dependencies, and check it against the id of `path`."""
    data = disk.read_bytes(f"{directory}/{record.blobs[0][0]}") if record.blobs else b""
    told = decode(data, _Description, label)
    derivation = decode(told.derivation, Derivation, label)
    id, inputs = id_of(path), (*derivation.sources, *derivation.patches, *derivation.check.files)
    if derivation_id(derivation) != id or relative_path(derivation, id) != path:
        raise damaged(label, "its derivation does not give its id, as this release encodes it")
    registry = told.recipe.imports and told.recipe.imports.registry
    pinned = [(registry, pin.name, pin.version, pin.sha256.lower()) for pin in told.pins]
    if pinned != [(p.registry, p.name, p.version, p.sha256) for p in derivation.packages]:
        raise damaged(label, "its packages are not those of its derivation")
    if len(inputs) != len(told.origins):
        raise damaged(label, "its sources are not those of its derivation")
    first, second = len(derivation.sources), len(derivation.sources) + len(derivation.patches)
    origins, blobs = [], dict(record.blobs)
    for number, (input, given) in enumerate(zip(inputs, told.origins, strict=True)):
        host = None
        if given.tree is not None:
            tree = _tree(given.tree, blobs, label)
            host = HostInput(
                tree, {n: f"{directory}/{e.value}" for n, e in tree.items() if e.is_file}
            )
        origins.append(Origin(input, given.source, host))
        if _digest(origins[-1], is_source=number < first) != input.digest:
            name = input.name or given.source.label
            raise damaged(label, f"{name} is not the input that its derivation names")
    groups = tuple(origins[:first]), tuple(origins[first:second]), tuple(origins[second:])
    return Step(id, path, derivation, (), told.recipe, label, *groups, told.pins)


def _digest(origin: Origin, is_source: bool) -> str:
    """Return the digest that a derivation must have for the cached input `origin`.

    Returns "" if the input is of the wrong kind.
    """
    input, source, host = origin.input, origin.source, origin.host
    if host is None:
        if bool(source.git) != (input.kind == "git"):
            return ""
        return source.commit if source.git else f"sha256:{source.sha256}"
    if is_source and input.kind in ("folder", "file"):
        return content_digest(host.tree)
    is_one_file = len(host.files) == len(host.tree) == 1 and input.name in ("", *host.tree)
    return next(iter(host.tree.values())).value if is_one_file else ""


def _tree(rows: Sequence[_Row], blobs: dict[str, int], label: str) -> Tree:
    tree: Tree = {}
    for raw, kind, value, size in rows:
        name, entry = os.fsdecode(raw), Entry(kind, os.fsdecode(value), size)
        parent = name.rpartition("/")[0]
        is_placed = not parent or (parent in tree and tree[parent].kind == "dir")
        is_held = blobs.get(entry.value) == size if entry.is_file else b"\0" not in value
        if not (is_inside(name) and is_placed and is_held) or name in tree:
            raise damaged(label, f"the entry {name!r} is out of place")
        tree[name] = entry
    return tree
