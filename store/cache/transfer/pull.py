"""Pull store paths from caches. A path is registered only when all of it has been checked."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence

from derivations import canonical
from derivations.file_tree import Entry
from derivations.graph_walk import levels
from store.base import disk
from store.base.units import size_text
from store.cache.batches import RECORDS_A_BATCH, batches
from store.cache.errors import CacheError, damaged
from store.cache.format.read_packs import FileSink, FramePlan
from store.cache.format.read_signed_store_path import Offer
from store.cache.format.signed_records import moved_since
from store.cache.format.tree_listings import distinct_files
from store.cache.transfer.path_lookup import Caches
from store.cache.transfer.summary import Transfer, transfer
from store.context import Context
from store.objects.embedded_prefixes import check_room, padded_prefix, sandbox_prefix
from store.objects.generated_trees import lay_out_without_files
from store.objects.hard_link_pool import mode_of
from store.objects.local_store import NewPath, Store
from store.objects.manifest import Manifest
from store.objects.relocate import Place
from store.objects.store_path import content_conflicts
from store.objects.store_path_syntax import id_of


def pull_paths(context: Context, paths: Sequence[str], caches: Caches | None = None) -> Transfer:
    """Pull what the store lacks of the relative `paths` and their run-time dependencies.

    Raises CacheError. It runs nothing, and so needs no sandbox.
    """
    caches = caches or Caches(context)
    moved: list[str] = []
    refreshed = alone = False
    # Each path of a batch keeps two lock files open, and the downloads need descriptors too.
    most = min(RECORDS_A_BATCH, os.sysconf("SC_OPEN_MAX") // 4)
    while offers := missing_offers(context, paths, caches):
        try:
            for batch in batches(offers, lambda o: o.manifest.size, 1 if alone else most):
                moved += _pull_batch(context, batch)
        except CacheError as error:
            # The cache may have moved the content, or got the path anew, since we asked.
            is_first = not refreshed and error.reason != "cache-down"
            moves = (moved_since(offer.cache, offer.name, offer.record) for offer in batch)
            if is_first or (error.reason == "cache-incomplete" and any(moves)):
                caches.refresh()
            elif len(batch) == 1:
                caches.refuse(batch[0], error)
                if error.reason == "cache-down":
                    caches.failures.setdefault(batch[0].cache.label, error)
                    caches.refresh()
                # Raises the error again, unless another cache or key has the path.
                caches.offer(batch[0].path)
                context.reporter.warn(error.message)
            refreshed = alone = True
    goals = [found for path in paths if (found := context.store.acquire(path))]
    closure = context.store.closure(goals)
    conflicts = content_conflicts(closure) if moved else []
    for conflict in conflicts:
        context.reporter.warn(conflict)
    if moved:
        caches.warn_of_failures()
    return transfer(caches.transports, goals, closure, moved, conflicts)


def missing_offers(context: Context, paths: Sequence[str], caches: Caches) -> list[Offer]:
    """Find in `caches` what the store lacks of `paths` and their closure, dependencies first."""
    offers: dict[str, Offer] = {}
    manifests: dict[str, Manifest] = {}
    for level in levels(paths, lambda path: (used.path for used in manifests[path].references)):
        here = {path: context.store.acquire(path) for path in level}
        caches.ask_ahead([path for path in level if not here[path]])
        for path, found in here.items():
            if not found:
                offers[path] = caches.offer(path)
            manifests[path] = (found or offers[path]).manifest
    ordered = sorted(manifests, key=lambda path: manifests[path].closure_size)
    _check_references(offers, {path: manifests[path] for path in ordered})
    return [offers[path] for path in ordered if path in offers]


def _check_references(offers: Mapping[str, Offer], manifests: Mapping[str, Manifest]) -> None:
    """Raise CacheError unless each cached path refers to just the dependencies that it declares."""
    # Each closure is a bit mask, as sets of names would take quadratic memory.
    bits = {path: 1 << number for number, path in enumerate(manifests)}
    closures: dict[str, int] = {}
    for path, manifest in manifests.items():
        requires, closure = [used.path for used in manifest.requires], 0
        for used in requires:
            closure |= bits[used] | closures.get(used, 0)
        closures[path] = closure
        direct = [d.id for d in manifest.derivation.dependencies if d.kind == "run"]
        if path in offers and (
            direct != list(map(id_of, requires))
            or closure.bit_count() != manifest.closure_size
            or not all(bits[used.path] & closure for used in manifest.references)
        ):
            raise damaged(offers[path].label, "its references are not those of its derivation")


def _pull_batch(context: Context, batch: Sequence[Offer]) -> list[str]:
    store = context.store
    waiting = context.waiting("pull", "another process that pulls the same")
    with contextlib.ExitStack() as stack:
        # Not the paths' own locks, which a build holds while it waits for others.
        for id in sorted(offer.manifest.id for offer in batch):
            stack.enter_context(store.making(canonical.digest("pull", id), waiting))
        # `missing_offers` has already protected these paths from gc, so `peek` is enough.
        offers = [offer for offer in batch if not store.peek(offer.path)]
        for offer, tree in zip(offers, Offer.fetch_trees(context, offers), strict=True):
            here = (store.peek(used.path) for used in offer.manifest.references)
            place = Place(store.root, {path.name: path.location for path in here if path})
            check_room(offer.path, tree, place.site_values(offer.manifest))
        scratch = stack.enter_context(store.scratch())
        directories = {f"{scratch}/{number}": offer for number, offer in enumerate(offers)}
        _fill(context, directories)
        for directory, offer in directories.items():
            _check_sites(directory, offer)
        _register(context.store, directories, waiting)
    for offer in offers:
        _announce(context, offer)
    return [offer.path for offer in offers]


def _register(store: Store, directories: Mapping[str, Offer], waiting: Callable[[], None]) -> None:
    """Register the pulled paths together, but for those that another process has made meanwhile."""
    ready: list[NewPath] = []
    with contextlib.ExitStack() as locks:

        def register_ready() -> None:
            store.register_all(ready)
            ready.clear()
            locks.close()

        def before_waiting() -> None:
            # A build may hold its lock for hours, and others may want the paths that are ready.
            register_ready()
            waiting()

        for directory, offer in directories.items():
            locks.enter_context(store.making(offer.path, before_waiting))
            if not store.peek(offer.path):
                ready.append(NewPath(directory, offer.manifest, offer.tree))
        register_ready()


def _fill(context: Context, directories: Mapping[str, Offer]) -> None:
    """Create each directory with the files of its cached path.

    Download only what the store lacks.
    """
    pool, plan = context.store.pool, FramePlan()
    first: dict[str, tuple[str, Entry]] = {}
    repeats: list[tuple[str, Entry]] = []
    # With its large files in the pool, a pull that is cut off goes on where it was.
    sink = FileSink(lambda digest: pool.adopt(*first[digest]))
    for directory, offer in directories.items():
        lay_out_without_files(offer.tree, directory)
        wanted = set()
        for name, entry in offer.tree.items():
            if not entry.is_file:
                continue
            file = f"{directory}/{name}"
            if entry.value in first:
                if first[entry.value][1].size != entry.size:
                    raise damaged(offer.label, f"the size of {name!r} is wrong")
                repeats.append((file, entry))
                continue
            first[entry.value] = file, entry
            if not _from_pool(context, file, entry):
                wanted.add(entry.value)
                sink.expect(entry.value, entry.size, file, mode_of(entry), offer.label)
        plan.add(offer.cache, offer.record.files, distinct_files(offer.tree), wanted, offer.label)
    plan.fetch(context, sink)
    for file, entry in repeats:
        source, written = first[entry.value]
        if written.kind == entry.kind:
            disk.link_or_copy(source, file)
        else:
            disk.copy_file(source, file, mode_of(entry))


def _from_pool(context: Context, file: str, entry: Entry) -> bool:
    pool = context.store.pool
    if pool.has(entry):
        # gc may remove the file from the pool at any moment.
        with contextlib.suppress(FileNotFoundError):
            disk.link_or_copy(pool.file_of(entry), file)
            return True
    return False


def _check_sites(directory: str, offer: Offer) -> None:
    """Raise CacheError unless pulled files really hold a prefix wherever relocation will write."""
    for name, entry in offer.tree.items():
        if entry.sites:
            with open(f"{directory}/{name}", "rb") as file:
                for site in entry.sites:
                    found = os.pread(file.fileno(), site.length, site.offset)
                    if found not in (
                        sandbox_prefix(site.package).encode(),
                        padded_prefix(len(found)),
                    ):
                        raise damaged(offer.label, f"{name!r} has no prefix at {site.offset}")


def _announce(context: Context, offer: Offer) -> None:
    manifest = offer.manifest
    text = f"pulled from {offer.cache.label} ({size_text(manifest.size)})"
    context.reporter.step(manifest.derivation.name, text)
    if weakened := manifest.provenance.weakened:
        context.reporter.warn(f"{offer.path} was built in a weakened sandbox: {list(weakened)}")
