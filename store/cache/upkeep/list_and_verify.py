"""List what a cache holds, and check that all of it can be pulled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from store.cache.errors import CacheError, missing
from store.cache.format.push_history_files import read_summary, summary_name
from store.cache.format.read_packs import FileSink, FramePlan, parts_of
from store.cache.format.signed_records import (
    Body,
    Outcome,
    SignedVerdict,
    following_moves,
    read_envelope,
)
from store.cache.format.signing_keys import load_trusted
from store.cache.transports.open_by_address import open_transport
from store.cache.upkeep.read_all_metadata import Inventory, Problem, StoredRecord, problem_of
from store.cache.upkeep.repacking import blobs_of
from store.context import Context, map_threads
from store.objects.store_path_syntax import name_of, names_of


class CachedPath(msgspec.Struct, frozen=True):
    """A store path in a cache's listing. `pushed` is a Unix time; keys are given by their ids."""

    path: str
    size: int
    pushed: int
    names: list[str]
    signers: list[str]
    trusted: bool
    verdicts: dict[str, Outcome]


class Verified(msgspec.Struct, frozen=True, rename="kebab"):
    """How many paths and sources of a cache were read back, and the problems that were found."""

    paths: int
    sources: int
    bytes_received: int
    problems: list[Problem]


def list_cache(
    context: Context, url: str, names: Sequence[str] = (), trust: Sequence[str] = ()
) -> list[CachedPath]:
    """Return the store paths in a cache, oldest first: all, or those ever pushed as `names`.

    It needs no key, and checks only the signatures of the key files `trust`. Raises CacheError.
    """
    files = trust or context.settings.trusted_keys
    keys = load_trusted(files) if files else {}
    inventory = Inventory(context, open_transport(url, context.settings, context), keys)
    for problem in inventory.problems:
        context.reporter.warn(problem.message)
    given, named = _revisions(inventory, names), _names(inventory, are_checked=bool(keys))
    rows = []
    for path in sorted(inventory.paths, key=lambda path: (inventory.push_time(path), path)):
        if not names or path in given:
            manifest = inventory.manifest(path)
            verdicts = {
                stored.signer: stored.record.outcome
                for stored in inventory.of("verdicts", path)
                if isinstance(stored.record, SignedVerdict) and stored.record.is_about(manifest)
            }
            signers = [stored.signer for stored in inventory.of("paths", path)]
            pushed = inventory.push_time(path) // 10**9
            trusted = inventory.is_trusted("paths", path)
            rows.append(
                CachedPath(path, manifest.size, pushed, named[path], signers, trusted, verdicts)
            )
    return rows


def _revisions(inventory: Inventory, names: Sequence[str]) -> set[str]:
    """Return the paths that were ever pushed as one of `names`. Raises InputError if none was."""
    found: set[str] = set()
    for name in names:
        bare, _, version = name.partition("@")
        pushes = inventory.histories[bare].pushes if bare in inventory.histories else []
        own = {path for push in pushes if push.fits(version, "") for path in push.paths}
        own.update(path for path in inventory.paths if name in names_of(path))
        found.update(own or inventory.resolve([name]))
    return found


def _names(inventory: Inventory, are_checked: bool) -> dict[str, list[str]]:
    """Map each cached path to the package names that now resolve to it.

    If signatures `are_checked`, only pushes by trusted keys count.
    """
    named: dict[str, list[str]] = defaultdict(list)
    for name, history in inventory.histories.items():
        pushes = [push for push in history.pushes if push.trusted or not are_checked]
        groups = {name: pushes}
        for push in pushes:
            if name == name_of(push.paths[0]):
                groups.setdefault(names_of(push.paths[0])[1], []).append(push)
        for label, own in groups.items():
            for path in {path for push in history.last_among(own) for path in push.paths}:
                named[path].append(label)
    return named


def verify_cache(
    context: Context, url: str, names: Sequence[str] = (), trust: Sequence[str] = ()
) -> Verified:
    """Check the signatures, dependencies and digests of `names` in a cache, or of all in it.

    `trust` are public key files. Raises CacheError if the cache cannot be read at all.
    """
    keys = load_trusted(trust or context.settings.trusted_keys)
    inventory = Inventory(context, open_transport(url, context.settings, context), keys)
    subjects, cache = inventory.subjects(names), inventory.cache
    problems = inventory.problems_of(subjects) if names else list(inventory.problems)
    records = [s for subject in subjects for s in inventory.of(*subject) if s.trusted]
    check = partial(_check, context, inventory, set())
    problems += filter(None, map_threads(context, check, records))
    for kind, subject in subjects:
        if kind != "verdicts" and not inventory.is_trusted(kind, subject):
            stored = inventory.of(kind, subject)[0]
            text = f"{kind}/{subject} has only the signature of the untrusted key {stored.signer}"
            problems.append(Problem(stored.name, "untrusted", text, "give that key to --trust"))
    if not names:
        problems += [*inventory.lost.values(), *_summary_problems(inventory)]
    counts = Counter(kind for kind, _ in subjects)
    return Verified(counts["paths"], counts["sources"], cache.bytes_received, problems)


def _summary_problems(inventory: Inventory) -> Iterator[Problem]:
    for name in inventory.envelopes:
        try:
            read_summary(inventory.cache, name)
        except CacheError as error:
            error.hint = f"push {name} again, or prune the cache"
            yield problem_of(summary_name(name), error)


def _check(
    context: Context, inventory: Inventory, sound: set[object], stored: StoredRecord
) -> Problem | None:
    cache = inventory.cache
    try:
        if stored.manifest:
            for used in stored.manifest.references:
                if inventory.is_lost(used.path):
                    raise missing(f"{used.path}, which {stored.subject} needs,")
        read = partial(_read_content, context, inventory, sound, stored)
        following_moves(cache, stored.name, stored.record, read)
    except CacheError as error:
        problem = problem_of(stored.name, error)
        # What a prune has removed meanwhile is not damaged.
        return problem if read_envelope(cache, stored.name) else None
    return None


def _read_content(
    context: Context, inventory: Inventory, sound: set[object], stored: StoredRecord, record: Body
) -> None:
    """Download and hash the files of a cache's `record`, except those that `sound` lists."""
    cache, label = inventory.cache, f"{inventory.cache.label}/{stored.name}"
    groups = blobs_of(context, cache, msgspec.structs.replace(stored, record=record))
    for layout, blobs in zip(record.layouts, groups, strict=True):
        places: dict[str, list[object]] = defaultdict(list)
        for place in parts_of(layout, blobs, label):
            places[place[2][0]].append(place)
        wanted = {d: tuple(own) for d, own in places.items() if tuple(own) not in sound}
        with context.store.scratch() as scratch:
            sink, plan = FileSink(temporary=True), FramePlan()
            sink.check_only.update(blobs)
            for digest in wanted:
                sink.expect(digest, blobs[digest], f"{scratch}/{digest}", 0o444, label)
            plan.add(cache, layout, blobs, wanted, label)
            plan.fetch(context, sink)
        sound.update(wanted.values())
