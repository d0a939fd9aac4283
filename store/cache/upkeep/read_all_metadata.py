"""Read all of a binary cache's metadata, and work out which paths and sources need which."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import cast

import msgspec

from derivations.errors import InputError, suggest
from derivations.graph_walk import nearest_first
from store.base.cache_directory_layout import COMMIT, commit_archive
from store.cache.errors import CacheError, damaged, missing
from store.cache.format.contents_list_for_http import list_objects, stale_listing
from store.cache.format.format1_package_names import OLD_NOTE, OldNames, read_old_name
from store.cache.format.push_history import History, Push
from store.cache.format.push_history_files import (
    HISTORY_OBJECT,
    Envelopes,
    history_of,
    read_envelopes,
)
from store.cache.format.read_signed_store_path import checked_manifest
from store.cache.format.signed_records import (
    MAX_NOTE_SIZE,
    MAX_RECORD_SIZE,
    Body,
    Kind,
    PathRecord,
    RecipeRecord,
    Signed,
    SignedVerdict,
    SourceRecord,
    dropped_name,
    read_envelope,
    record_name,
    require_cache,
    require_signature,
)
from store.cache.format.signing_keys import Trusted
from store.cache.transports.base_class_and_directory import Transport, Writable
from store.context import Context
from store.objects.manifest import Manifest
from store.objects.store_path_syntax import id_of, is_store_path, name_of, store_path_in

_BODIES: dict[Kind, type[Body]] = {
    body.KIND: body for body in (PathRecord, RecipeRecord, SourceRecord, SignedVerdict)
}
_RECORD = re.compile(rf"({'|'.join(_BODIES)})/(.+)/([0-9a-f]{{32}})\.json")
_SOURCE = re.compile(rf"[0-9a-f]{{64}}|{COMMIT}\.tar")
_SIGNER = re.compile(r"paths/(.+)/signer")


class Problem(msgspec.Struct, frozen=True):
    """A fault of one `object` in a cache, with the reason, message and hint of its error."""

    object: str
    reason: str
    message: str
    hint: str


class StoredRecord(msgspec.Struct, frozen=True, eq=False):
    """A signed metadata file in a cache. Its signature was verified only if it is `trusted`."""

    kind: Kind
    subject: str
    signer: str
    signed: Signed
    record: Body
    trusted: bool
    manifest: Manifest | None

    @property
    def name(self) -> str:
        return record_name(self.kind, self.subject, self.signer)


def problem_of(name: str, error: CacheError) -> Problem:
    """Return `error` as a problem of the object `name`, or raise it if the whole cache is bad."""
    if error.is_about_whole_cache:
        raise error
    return Problem(name, error.reason, error.message, error.hint)


class Inventory:
    """A snapshot of a binary cache's signed metadata and push histories, without unknown files.

    Raises CacheError rather than leave out an object that it is forbidden to read.
    """

    def __init__(self, context: Context, cache: Transport, keys: Trusted) -> None:
        cache.fresh = True
        require_cache(cache)
        self.cache = cache
        self.keys = keys
        self.all_records: list[StoredRecord] = []
        self.records: dict[Kind, dict[str, list[StoredRecord]]] = defaultdict(dict)
        # The records that cannot be read, or lack the signature of the trusted key that they name.
        self.problems: list[Problem] = []
        # When each path first came, in nanoseconds since 1970.
        self.arrivals: dict[str, int] = {}
        self._objects = list_objects(cache)
        for found in self.cache.map(context, self._read, list(self._objects)):
            if isinstance(found, StoredRecord):
                self.all_records.append(found)
                self.records[found.kind].setdefault(found.subject, []).append(found)
            elif found:
                self.problems.append(found)
        for name, written in self._objects.items():
            if (note := _SIGNER.fullmatch(name)) and is_store_path(note[1]):
                self.arrivals[note[1]] = int(written * 1e9)
        self.paths = self.records["paths"]
        self.old_names = self._read_old_names(context)
        self.envelopes = self._read_envelopes(context)
        earlier = self.old_names.pushes()
        self.histories = {
            name: history_of(cache, name, self.envelopes.get(name, {}), keys, earlier.get(name, ()))
            for name in sorted({*earlier, *self.envelopes})
        }
        for name, history in self.histories.items():
            for id, error in history.unreadable.items():
                self.problems.append(problem_of(f"history/{name}/{id}", error))
        # The paths that a name means, that the cache lacks, and that no prune has given up.
        self.lost = dict(self._find_lost())

    def has(self, path: str) -> bool:
        return path in self.paths

    def of(self, kind: Kind, subject: str) -> list[StoredRecord]:
        """Return the cache's signed records of a store path or source, trusted keys' first."""
        return sorted(self.records[kind].get(subject, ()), key=lambda stored: not stored.trusted)

    def is_trusted(self, kind: Kind, subject: str) -> bool:
        return any(stored.trusted for stored in self.of(kind, subject))

    def is_lost(self, path: str) -> bool:
        """Return whether the cache lacks `path`: it was not listed, nor has been pushed since."""
        names = (record_name("paths", path, signer) for signer in self.keys)
        return path not in self.paths and not any(
            self.cache.read(n, MAX_RECORD_SIZE) for n in names
        )

    def manifest(self, path: str) -> Manifest:
        return cast(Manifest, self.of("paths", path)[0].manifest)

    def push_time(self, path: str) -> int:
        """Return when `path` was last pushed by name, or else first came, in ns since 1970."""
        return self._push_times.get(path) or self.arrivals.get(path, 0)

    def pushes_named(self, name: str) -> list[tuple[History, Push]]:
        """Return the current push of `NAME[@VERSION]`, or all the pushes of a store path."""
        if path := store_path_in(name):
            history = self.histories.get(name_of(path))
            return [(history, p) for p in history.pushes if path in p.paths] if history else []
        bare, _, version = name.partition("@")
        history = self.histories.get(bare)
        push = history and history.resolve(version, "", self.has)
        return [(history, push)] if history and push else []

    def resolve(self, names: Sequence[str]) -> list[str]:
        """Return the store paths that `names` mean, and the build tools pushed with them.

        Raises InputError if the cache lacks one, and CacheError if a name is not certain.
        """
        found = []
        for name in names:
            pushes = [push for _, push in self.pushes_named(name)]
            paths = pushes[0].paths if pushes else ()
            if path := store_path_in(name):
                paths = (path,)
            if not (paths and all(map(self.has, paths))):
                hint = suggest(name, self.histories, "see `store cache list`")
                raise InputError("unknown-name", f"{self.cache.label} has no {name}", hint)
            found += [*paths, *(tool for push in pushes for tool in push.record.tools)]
        return found

    def needs(self, path: str) -> Iterator[str]:
        """Yield the paths that running or building `path` needs, as far as the cache tells."""
        for stored in (*self.of("paths", path), *self.of("recipes", path)):
            if stored.manifest:
                yield from (used.path for used in stored.manifest.references)
                ids = (used.id for used in stored.manifest.derivation.dependencies)
                yield from filter(None, map(self._by_id.get, ids))
                yield from (u.path for u in stored.manifest.built_against if u.path in self.paths)
            elif isinstance(stored.record, RecipeRecord):
                yield from stored.record.needs

    def closure(self, paths: Iterable[str]) -> set[str]:
        return set(nearest_first(paths, self.needs))

    def sources(self, paths: Iterable[str]) -> set[str]:
        """Return the file names of the downloads that `paths` are built from."""
        found: set[str] = set()
        for stored in (s for p in paths for s in (*self.of("paths", p), *self.of("recipes", p))):
            if isinstance(stored.record, RecipeRecord):
                found.update(stored.record.sources)
            elif stored.manifest:
                derivation = stored.manifest.derivation
                found.update(package.sha256 for package in derivation.packages)
                for source in derivation.sources:
                    if source.kind == "git":
                        found.add(commit_archive(source.digest, derivation.platform.rules))
                    else:
                        found.add(source.digest.removeprefix("sha256:"))
        return found

    def subjects(self, names: Sequence[str]) -> list[tuple[Kind, str]]:
        """Return the kind and name of each cached path, recipe and source that `names` need.

        With no names, all are returned. They are in a safe order to copy: each comes after all that
        a reader of it will look for.
        """
        paths = self.closure(self.resolve(names)) if names else None
        sources = self.sources(paths) if paths else None
        kinds: tuple[Kind, ...] = ("sources", "recipes", "verdicts", "paths")
        found = []
        for kind in kinds:
            wanted = sources if kind == "sources" else paths
            own = [s for s in self.records[kind] if wanted is None or s in wanted]
            if kind == "paths":
                own.sort(key=lambda path: self.manifest(path).closure_size)
            found += [(kind, subject) for subject in own]
        return found

    def problems_of(self, subjects: Sequence[tuple[Kind, str]]) -> list[Problem]:
        """Return the faults found in the cache's metadata about any of these paths or sources."""
        asked = {subject for _, subject in subjects}
        return [p for p in self.problems if p.object.partition("/")[2].rpartition("/")[0] in asked]

    @cached_property
    def _by_id(self) -> dict[str, str]:
        return {id_of(path): path for path in (*self.paths, *self.records["recipes"])}

    @cached_property
    def _push_times(self) -> dict[str, int]:
        times: dict[str, int] = {}
        for history in self.histories.values():
            for push, time in history.times.items():
                times |= {path: max(time, times.get(path, 0)) for path in push.paths}
        return times

    def _read_old_names(self, context: Context) -> OldNames:
        def read(name: str) -> tuple[str, ...]:
            try:
                if paths := read_old_name(self.cache, name):
                    return paths
                self._require_removed(f"names/{name}")
            except CacheError as error:
                self.problems.append(problem_of(f"names/{name}", error))
            return ()

        names = [note[1] for note in map(OLD_NOTE.fullmatch, self._objects) if note]
        notes = dict(zip(names, self.cache.map(context, read, names), strict=True))
        old = OldNames(notes, self._objects)
        if notes:
            needed = {need for path in self.paths for need in self.needs(path)}
            old.add_unstamped({path: self.arrivals.get(path, 0) for path in self.paths}, needed)
        return old

    def _read_envelopes(self, context: Context) -> dict[str, Envelopes]:
        listed: dict[str, list[str]] = defaultdict(list)
        for found in filter(None, map(HISTORY_OBJECT.fullmatch, self._objects)):
            listed[found[1]].append(found[0])
        read = self.cache.map(
            context, lambda n: read_envelopes(self.cache, n, listed[n]), [*listed]
        )
        return dict(zip(listed, read, strict=True))

    def last_paths(self) -> Iterator[tuple[str, str]]:
        """Yield each name in the cache with each store path of its newest pushes."""
        for name, history in self.histories.items():
            yield from dict.fromkeys((name, p) for push in history.last() for p in push.paths)

    def _find_lost(self) -> Iterator[tuple[str, Problem]]:
        for name, path in self.last_paths():
            if self.has(path) or self.has_problem(path):
                continue
            if not self.is_lost(path):
                # A killed push leaves the list behind the names, and format 1 has no digest of it.
                if not isinstance(self.cache, Writable):
                    raise stale_listing(self.cache, f"it lacks {path}")
            elif self.cache.read(dropped_name(path), MAX_NOTE_SIZE) is None:
                yield path, problem_of(f"history/{name}", missing(f"{path}, which {name} names,"))

    def has_problem(self, path: str, kind: Kind = "paths") -> bool:
        """Return whether the cache has a record of that kind about `path` that cannot be read."""
        return f"{kind}/{path}" in self._with_problems

    @cached_property
    def _with_problems(self) -> set[str]:
        return {problem.object.rpartition("/")[0] for problem in self.problems}

    def _require_removed(self, name: str) -> None:
        """Raise CacheError unless the unreadable `name` was deleted since the cache was listed."""
        if not isinstance(self.cache, Writable):
            raise stale_listing(self.cache, f"it has {name}, which the server does not give")
        if name in self.cache.times(name.rpartition("/")[0]):
            raise damaged(f"{self.cache.label}/{name}", "it is listed, and gives no content")

    def _read(self, name: str) -> StoredRecord | Problem | None:
        if not (found := _RECORD.fullmatch(name)):
            return None
        kind, subject, signer = cast(Kind, found[1]), found[2], found[3]
        if not (_SOURCE.fullmatch(subject) if kind == "sources" else is_store_path(subject)):
            return None
        label, manifest = f"{self.cache.label}/{name}", None
        try:
            if not (signed := read_envelope(self.cache, name)):
                self._require_removed(name)
                return None
            if trusted := signer in self.keys:
                require_signature(signed, kind, subject, signer, self.keys, label)
            record = signed.decode_body(_BODIES[kind], label)
            if isinstance(record, PathRecord):
                manifest = checked_manifest(record, subject, label)
        except CacheError as error:
            return problem_of(name, error)
        return StoredRecord(kind, subject, signer, signed, record, trusted, manifest)
