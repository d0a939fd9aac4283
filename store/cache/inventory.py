"""Read all that a cache says it holds, and which of it needs what."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import cast

import msgspec

from derivations.errors import InputError, suggest
from store.cache.contents import list_objects
from store.cache.errors import CacheError, unless_damaged
from store.cache.keys import Trusted
from store.cache.notes import names_of
from store.cache.offers import checked_manifest
from store.cache.records import (
    MAX_RECORD_SIZE,
    Body,
    Kind,
    PathRecord,
    RecipeRecord,
    Signed,
    SignedVerdict,
    SourceRecord,
    body_of,
    read_envelope,
    read_note,
    record_name,
    require_cache,
    require_signature,
)
from store.cache.transport import Transport
from store.context import Context, map_threads
from store.objects.manifest import Manifest
from store.objects.names import id_of, is_store_path, name_of, store_path_in

_BODIES: dict[str, type[Body]] = {
    "paths": PathRecord,
    "recipes": RecipeRecord,
    "sources": SourceRecord,
    "verdicts": SignedVerdict,
}
_RECORD = re.compile(rf"({'|'.join(_BODIES)})/(.+)/([0-9a-f]{{32}})\.json")
_SOURCE = re.compile(r"[0-9a-f]{64}|git-[0-9a-f]{40,64}\.tar")
_NAME = re.compile(r"names/([A-Za-z0-9][A-Za-z0-9_.+~@-]{0,200})")
_NOTE = re.compile(r"paths/(.+)/signer|pushes/(.+)/([0-9]{1,20})")


class Problem(msgspec.Struct, frozen=True):
    """`object` is a name in the cache, and `reason` is as an error's."""

    object: str
    reason: str
    message: str
    hint: str


class Stored(msgspec.Struct, frozen=True, eq=False):
    """One key's record. Only a `trusted` one has had its signature checked."""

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
    """Raises `error` itself if it is about the whole cache."""
    if error.reason in ("cache-down", "newer-format"):
        raise error
    return Problem(name, error.reason, error.message, error.hint)


class Inventory:
    """Objects with other names than a push gives are passed over. Raises CacheError."""

    def __init__(self, context: Context, cache: Transport, keys: Trusted) -> None:
        cache.fresh = True
        require_cache(cache)
        self.cache = cache
        self.keys = keys
        self.records: dict[Kind, dict[str, list[Stored]]] = defaultdict(dict)
        # The records that cannot be read, or lack the signature of the trusted key that they name.
        self.problems: list[Problem] = []
        self.names: dict[str, str] = {}
        # By path: its unsigned objects, when it was last pushed by name, and when it first came.
        self.notes: dict[str, list[str]] = defaultdict(list)
        self.stamps: dict[str, int] = {}
        self._arrived: dict[str, int] = {}
        objects = list_objects(cache)
        for found in map_threads(context, self._read, list(objects)):
            if isinstance(found, Stored):
                self.records[found.kind].setdefault(found.subject, []).append(found)
            elif isinstance(found, Problem):
                self.problems.append(found)
            elif found:
                self.names[found[0]] = found[1]
        for name, written in objects.items():
            if (note := _NOTE.fullmatch(name)) and is_store_path(path := note[1] or note[2]):
                self.notes[path].append(name)
                if note[3]:
                    self.stamps[path] = max(self.stamps.get(path, 0), int(note[3]))
                else:
                    self._arrived[path] = int(written * 1e9)
        self.paths = self.records["paths"]

    def of(self, kind: Kind, subject: str) -> list[Stored]:
        """The records of `subject`, those of trusted keys first."""
        return sorted(self.records[kind].get(subject, ()), key=lambda stored: not stored.trusted)

    def is_trusted(self, kind: Kind, subject: str) -> bool:
        return any(stored.trusted for stored in self.of(kind, subject))

    def is_lost(self, path: str) -> bool:
        """Whether the cache lacks `path` even now. A listing can miss what is being pushed."""
        names = (record_name("paths", path, signer) for signer in self.keys)
        return path not in self.paths and not any(
            self.cache.read(n, MAX_RECORD_SIZE) for n in names
        )

    def manifest(self, path: str) -> Manifest:
        return cast(Manifest, self.of("paths", path)[0].manifest)

    def pushed(self, path: str) -> int:
        """Nanoseconds since 1970."""
        return self.stamps.get(path) or self._arrived.get(path, 0)

    @cached_property
    def revisions(self) -> list[str]:
        """The paths that were pushed by name, newest first.

        Where no time was noted, those are the paths of a known name that nothing else needs.
        """
        needed = {need for path in self.paths for need in self.needs(path)}
        found = [
            path
            for path in self.paths
            if path in self.stamps
            or self.names.get(name_of(path)) == path
            or (name_of(path) in self.names and path not in needed)
        ]

        def age(path: str) -> tuple[bool, int, int]:
            is_current = self.names.get(name_of(path)) == path
            return is_current, self.pushed(path), self.manifest(path).provenance.finished

        return sorted(found, key=age, reverse=True)

    def resolve(self, names: Sequence[str]) -> list[str]:
        """The path of each store path, `NAME` or `NAME@VERSION`. Raises InputError."""
        paths = []
        for name in names:
            if not (path := store_path_in(name) or self.names.get(name)):
                own = (p for p in self.paths if name in names_of(p))
                path = max(own, key=self.pushed, default="")
            if path not in self.paths:
                hint = suggest(name, self.names, "see `store cache list`")
                raise InputError("unknown-name", f"{self.cache.label} has no {name}", hint)
            paths.append(path)
        return paths

    def needs(self, path: str) -> Iterator[str]:
        """What running or building `path` takes, as far as the cache has paths or recipes."""
        for stored in (*self.of("paths", path), *self.of("recipes", path)):
            if stored.manifest:
                yield from (used.path for used in stored.manifest.references)
                ids = (used.id for used in stored.manifest.derivation.dependencies)
                yield from filter(None, map(self._by_id.get, ids))
                yield from (u.path for u in stored.manifest.built_against if u.path in self.paths)
            elif isinstance(stored.record, RecipeRecord):
                yield from stored.record.needs

    def closure(self, paths: Iterable[str]) -> set[str]:
        found = set(pending := list(paths))
        for path in pending:
            pending += (new := set(self.needs(path)) - found)
            found |= new
        return found

    def sources(self, paths: Iterable[str]) -> set[str]:
        """The names of the downloads that `paths` are built from."""
        found: set[str] = set()
        for stored in (s for p in paths for s in (*self.of("paths", p), *self.of("recipes", p))):
            if isinstance(stored.record, RecipeRecord):
                found.update(stored.record.sources)
            elif stored.manifest:
                derivation = stored.manifest.derivation
                found.update(package.sha256 for package in derivation.packages)
                found.update(
                    f"git-{s.digest}.tar" if s.kind == "git" else s.digest.removeprefix("sha256:")
                    for s in derivation.sources
                )
        return found

    def subjects(self, names: Sequence[str]) -> list[tuple[Kind, str]]:
        """What there is of `names` and all they need, or else everything.

        Each comes after all that a reader of it will look for.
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

    @cached_property
    def _by_id(self) -> dict[str, str]:
        return {id_of(path): path for path in (*self.paths, *self.records["recipes"])}

    def _read(self, name: str) -> Stored | Problem | tuple[str, str] | None:
        try:
            if named := _NAME.fullmatch(name):
                with unless_damaged():
                    path = read_note(self.cache, name)
                    if is_store_path(path) and named[1] in names_of(path):
                        return named[1], path
            elif (found := _RECORD.fullmatch(name)) and (
                _SOURCE.fullmatch(found[2]) if found[1] == "sources" else is_store_path(found[2])
            ):
                return self._read_record(cast(Kind, found[1]), found[2], found[3])
        except CacheError as error:
            return problem_of(name, error)
        return None

    def _read_record(self, kind: Kind, subject: str, signer: str) -> Stored | None:
        if not (signed := read_envelope(self.cache, name := record_name(kind, subject, signer))):
            return None
        label = f"{self.cache.label}/{name}"
        if trusted := signer in self.keys:
            require_signature(signed, kind, subject, signer, self.keys, label)
        record = body_of(signed, _BODIES[kind], label)
        is_path = isinstance(record, PathRecord)
        manifest = checked_manifest(cast(PathRecord, record), subject, label) if is_path else None
        return Stored(kind, subject, signer, signed, record, trusted, manifest)
