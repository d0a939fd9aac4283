"""Remove old builds from a binary cache, and repack what is left.

An object is deleted only after every record that points at it is deleted or rewritten. So the
cache is whole at every moment, and a reader who misses a pack finds the new one in the record.
"""

import contextlib
import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby

import msgspec

from derivations.errors import suggest
from store.base.units import count_text
from store.cache.errors import CacheError
from store.cache.format.contents_list_for_http import RECORD_DIRECTORIES, write_object_list
from store.cache.format.push_history import Push
from store.cache.format.push_history_files import write_summary
from store.cache.format.signed_records import (
    Layout,
    SignedVerdict,
    dropped_name,
    require_cache,
    signer_name,
    write_envelope,
)
from store.cache.format.signing_keys import load_trusted
from store.cache.format.write_packs import Packer
from store.cache.transports.base_class_and_directory import Writable
from store.cache.transports.open_by_address import open_writable
from store.cache.transports.push_and_prune_locks import leased
from store.cache.upkeep.read_all_metadata import Inventory, Problem, StoredRecord
from store.cache.upkeep.repacking import move_content
from store.context import Context
from store.objects.process_work_directory import clear_leftovers
from store.objects.store_path_syntax import name_of

DEFAULT_AGE = 30 * 86400
# A pack is written anew if more of it than this is of no more use.
_MOST_WASTE = 0.05
_Indexes = Mapping[str, tuple[str, Mapping[int, int]]]


class Retention(msgspec.Struct, frozen=True):
    """Which builds to keep when a binary cache is pruned, besides the newest of each name.

    It keeps `names`, the last `keep` of each name, and all that is under `older_than` seconds old
    (30 days if neither limit is given). Nothing is kept of the packages and projects in `drop`.
    """

    names: Sequence[str] = ()
    keep: int | None = None
    older_than: float | None = None
    drop: Sequence[str] = ()


class Pruned(msgspec.Struct, frozen=True):
    """The result of pruning a cache. `freed` and `left` are bytes, which a dry run estimates."""

    removed: list[str]
    kept: list[str]
    sources: int
    repacked: int
    freed: int
    left: int
    # What could not be repacked, and so stays as it was.
    problems: list[Problem]


def prune(
    context: Context,
    url: str,
    retention: Retention | None = None,
    trust: Sequence[str] = (),
    dry_run: bool = False,
) -> Pruned:
    """Remove from a cache all but what `retention` keeps, and the dependencies of that.

    No secret key is needed. What no key file in `trust` has signed stays. Raises CacheError.
    """
    cache = open_writable(url, context.settings)
    keys = load_trusted(trust or context.settings.trusted_keys)
    require_cache(cache)
    with contextlib.nullcontext() if dry_run else leased(context, cache, "prune"):
        inventory = Inventory(context, cache, keys)
        _require_readable(inventory, retention := retention or Retention())
        kept = inventory.closure(_goals(context, inventory, retention))
        for name in sorted(set(map(name_of, kept & inventory.paths.keys())) & set(retention.drop)):
            context.reporter.warn(f"{name} stays, as a package or project that is kept needs it")
        going = _records_to_remove(inventory, kept)
        gone = set(going)
        layouts = {s: s.record.layouts for s in inventory.all_records if s not in gone}
        packer, packs = Packer(context, cache, repair=True), _packs(cache)
        indexes = packer.indexed()
        used = _used_bytes((one for own in layouts.values() for one in own), indexes)
        sparse = {p for p, size in packs.items() if 0 < used[p] < size * (1 - _MOST_WASTE)}
        left = sum(used[p] if p in sparse else size for p, size in packs.items() if used[p])
        problems: list[Problem] = []
        if not dry_run:
            clear_leftovers(context.store.own_state)
            # Freeing comes first, so that a full disk gets room for the repacking.
            _remove_records(context, cache, inventory, kept, going)
            _remove_packs(context, cache, indexes, _packs_in(layouts.values()))
            packer.avoid(pack for pack in packs if pack in sparse or not used[pack])
            problems = _repack(context, cache, packer, layouts, sparse)
            _remove_packs(context, cache, packer.indexed(), _packs_in(layouts.values()))
            for directory in (*RECORD_DIRECTORIES, "indexes", "packs"):
                cache.tidy(directory)
            write_object_list(cache)
            left = sum(_packs(cache).values())
    return Pruned(
        sorted(inventory.paths.keys() - kept),
        sorted(inventory.paths.keys() & kept),
        len({stored.subject for stored in going if stored.kind == "sources"}),
        len(sparse),
        sum(packs.values()) - left,
        left,
        problems,
    )


def _require_readable(inventory: Inventory, retention: Retention) -> None:
    for path, problem in inventory.lost.items():
        if name_of(path) not in retention.drop:
            hint = f"push that path again, or give its package up with --drop {name_of(path)}"
            raise CacheError(problem.reason, f"nothing was pruned, as {problem.message}", hint)
    for problem in inventory.problems:
        raise CacheError(
            problem.reason,
            f"nothing was pruned, as it is not known what this object keeps: {problem.message}",
            "push it again, or delete that file; `store cache verify` lists all such",
        )


def _goals(context: Context, inventory: Inventory, retention: Retention) -> list[str]:
    known = {name_of(path) for path in inventory.paths} | inventory.histories.keys()
    for name in set(retention.drop) - known:
        hint = suggest(name, known, "give a package's or a project's name, with no version")
        context.reporter.warn(f"{inventory.cache.label} has no package {name} to drop; {hint}")
    goals = inventory.resolve(retention.names)
    age = DEFAULT_AGE if retention.older_than is retention.keep is None else retention.older_than
    since = math.inf if age is None else (time.time() - age) * 1e9
    for name, history in inventory.histories.items():
        for push, later in history.releases_after(inventory.has).items():
            is_dropped = _is_dropped(name, push, retention)
            is_due = later >= (retention.keep or 1) and (age == 0 or history.times[push] < since)
            if not (is_dropped or is_due) and any(map(inventory.has, push.paths)):
                goals += (*push.paths, *push.record.tools)
    if foreign := [path for path in inventory.paths if not inventory.is_trusted("paths", path)]:
        context.reporter.warn(
            f"no trusted key has signed {count_text(len(foreign), 'path')}, such as {foreign[0]}; "
            "those stay, unless you give their key to --trust"
        )
    recipes = inventory.records["recipes"]
    return [*goals, *foreign, *(p for p in recipes if not inventory.is_trusted("recipes", p))]


def _is_dropped(name: str, push: Push, retention: Retention) -> bool:
    if name == push.record.project:
        # A project's release keeps all its packages, as a package keeps its dependencies.
        return name in retention.drop
    return not {name, push.record.project, *map(name_of, push.paths)}.isdisjoint(retention.drop)


def _records_to_remove(inventory: Inventory, kept: set[str]) -> list[StoredRecord]:
    """Return the cache's metadata that the `kept` paths do not need, in a safe order to delete."""
    paths = sorted(
        (inventory.paths.keys() | inventory.records["recipes"].keys()) - kept,
        key=lambda p: -inventory.manifest(p).closure_size if p in inventory.paths else 0,
    )
    # Sources go first, as only the records of paths and recipes tell who uses them.
    sources = sorted(inventory.sources(paths) - inventory.sources(kept))
    # A verdict of "differs" must still count if that content is pushed again.
    verdicts = [
        stored
        for path in paths
        for stored in inventory.of("verdicts", path)
        if isinstance(stored.record, SignedVerdict) and stored.record.outcome != "differs"
    ]
    return [
        *(stored for name in sources for stored in inventory.of("sources", name)),
        *verdicts,
        *(stored for path in paths for stored in inventory.of("recipes", path)),
        *(stored for path in paths for stored in inventory.of("paths", path)),
    ]


def _remove_records(
    context: Context,
    cache: Writable,
    inventory: Inventory,
    kept: set[str],
    going: Sequence[StoredRecord],
) -> None:
    # Readers who cannot list must see the newer pushes before an older release is deleted.
    cache.map(context, partial(write_summary, cache), list(inventory.envelopes))
    for path in {path for _, path in inventory.last_paths() if path not in kept}:
        if inventory.has(path) or path in inventory.lost:
            cache.write(dropped_name(path), b"")
    for _, level in groupby(going, lambda s: (s.kind, s.manifest and s.manifest.closure_size)):
        cache.map(context, cache.delete, [stored.name for stored in level])
    gone = inventory.arrivals.keys() - (kept & inventory.paths.keys())
    cache.map(context, cache.delete, [signer_name(path) for path in sorted(gone)])


def _packs(cache: Writable) -> dict[str, int]:
    return {p: size for p, size in cache.sizes("packs").items() if re.fullmatch("[0-9a-f]{64}", p)}


def _packs_in(layouts: Iterable[Sequence[Layout]]) -> set[str]:
    return {pack for own in layouts for layout in own for pack, _ in layout.packs}


def _used_bytes(layouts: Iterable[Layout], indexes: _Indexes) -> Counter[str]:
    """Estimate for each of a cache's archives (packs) how many bytes `layouts` still refer to."""
    frames: dict[tuple[str, int, int], set[tuple[int, int]]] = defaultdict(set)
    for layout in layouts:
        for e in layout.extents:
            if e.pack < len(layout.packs):
                frames[layout.packs[e.pack][0], e.offset, e.length].add((e.start, e.start + e.size))
    sizes, used = dict(indexes.values()), Counter[str]()
    for (pack, offset, length), spans in frames.items():
        covered = reached = 0
        for start, end in sorted(spans):
            covered += max(0, end - max(start, reached))
            reached = max(reached, end)
        used[pack] += 1 + length * covered // max(1, reached, sizes.get(pack, {}).get(offset, 0))
    return used


def _remove_packs(context: Context, cache: Writable, indexes: _Indexes, used: set[str]) -> None:
    names = [f"indexes/{name}" for name, (pack, _) in indexes.items() if pack not in used]
    cache.map(context, cache.delete, names)
    cache.map(context, cache.delete, [f"packs/{p}" for p in _packs(cache) if p not in used])


def _repack(
    context: Context,
    cache: Writable,
    packer: Packer,
    layouts: dict[StoredRecord, tuple[Layout, ...]],
    sparse: set[str],
) -> list[Problem]:
    """Move live content out of a cache's mostly unused archives, `sparse`, into new ones.

    The records that point at it, and `layouts`, are updated.
    """
    moving = [stored for stored, own in layouts.items() if sparse & _packs_in([own])]
    # Any other pack is hashed before a record is pointed at it.
    packer.trust(_packs_in(layouts[stored] for stored in moving))
    problems = []
    for stored, moved in move_content(context, cache, packer, moving):
        if isinstance(moved, Problem):
            problems.append(moved)
        else:
            write_envelope(cache, stored.name, stored.signed, moved)
            layouts[stored] = tuple(moved)
    return problems
