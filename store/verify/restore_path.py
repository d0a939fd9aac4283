"""Restore one damaged store path: from other copies of its files, from a cache, or by a rebuild."""

import contextlib
from collections.abc import Iterator, Sequence

from derivations.errors import Error
from derivations.file_hashing import file_digest
from derivations.file_tree import Entry, Tree
from derivations.graph_walk import dependencies_first
from store.base import disk
from store.context import Context
from store.errors import CancelledError, StoreError
from store.objects.generated_trees import lay_out
from store.objects.hard_link_pool import Pool, is_untouched
from store.objects.removal.strict_listing_for_gc import no_proof
from store.objects.store_path import StorePath
from store.objects.store_path_syntax import name_of
from store.realise.rebuild_in_empty_store import rebuild, step_of
from store.verify.find_damage import require_sound_records
from store.verify.read_store_path_files import PathFiles, files_of, offered_files


def restore(
    context: Context, path: str, overrides: Sequence[str], holders: Sequence[StorePath] = ()
) -> None:
    """Make the relative store path `path` intact, whether it is damaged or missing.

    `holders` are paths that may have some of its files. Raises StoreError if no source has them.
    """
    store = context.store
    wanted: dict[str, PathFiles] = {}

    def missing_needs(relative: str) -> list[str]:
        donors = holders if relative == path else ()
        wanted[relative] = _fill_pool(context, relative, overrides, donors)
        references = wanted[relative].manifest.references
        return [used.path for used in references if not store.peek(used.path)]

    with store.keeping_pool():
        for relative in dependencies_first([path], missing_needs):
            # The rebuild of another may have made it meanwhile.
            if relative == path or not store.peek(relative):
                _register(context, wanted[relative])


def _register(context: Context, wanted: PathFiles) -> None:
    store, tree = context.store, wanted.tree
    with store.making(wanted.manifest.path), store.scratch() as scratch:
        lay_out(tree, lambda name: store.pool.file_of(tree[name]), f"{scratch}/out")
        store.register(f"{scratch}/out", wanted.manifest, tree)


def _fill_pool(
    context: Context, path: str, overrides: Sequence[str], holders: Sequence[StorePath]
) -> PathFiles:
    """Get an intact copy of each file of the damaged `path` into the store's pool of shared files.

    `holders` may have some of them. Returns the copy of `path` whose manifest lists those files.
    """
    store = context.store
    with store.making(path), store.scratch() as scratch:
        wanted = own = readable_copy(StorePath(store.root, path))
        lacking: dict[str, Entry] = {}
        if own:
            lacking = _lacking(store.pool, own.tree)
            for donor in filter(None, [own, *map(readable_copy, holders)]):
                _take(context, donor, lacking)
        whole = _whole_copies(context, path, overrides, own, scratch)
        while wanted is None or lacking:
            donor, final = next(whole)
            _take(context, donor, lacking)
            if wanted is None or (lacking and final):
                if wanted:
                    context.reporter.warn(
                        f"{path} does not reproduce, so its rebuild takes its place with other "
                        f"content; `store audit {donor.manifest.derivation.name}` says why"
                    )
                wanted, lacking = donor, _lacking(store.pool, donor.tree)
                _take(context, donor, lacking)
                wanted = None if lacking else donor
        return wanted


def readable_copy(path: StorePath) -> PathFiles | None:
    try:
        require_sound_records(path)
    except (StoreError, OSError):
        return None
    return files_of(path)


def _whole_copies(
    context: Context, path: str, overrides: Sequence[str], own: PathFiles | None, scratch: str
) -> Iterator[tuple[PathFiles, bool]]:
    """Yield replacements for the damaged `path`: published, from a binary cache, and rebuilt.

    Each comes with whether it may replace the path even if its content differs. After the last, it
    raises StoreError.
    """
    if (found := context.store.in_areas(path)) and (copy := readable_copy(found)):
        yield copy, False
    doubt = ""
    if context.settings.pull_from:
        from store.cache.errors import CacheError
        from store.cache.transfer.path_lookup import Caches

        try:
            copy = offered_files(Caches(context).offer(path))
        except CacheError as error:
            context.reporter.event(name_of(path), error.message)
            doubt = "" if error.reason == "not-cached" else error.message
        else:
            yield copy, False
    if step := step_of(context, path, overrides, own.manifest.derivation if own else None):
        yield files_of(rebuild(context, step, scratch)), not doubt
        if doubt:
            cause = f"a rebuild of {path} has other content, and a cache may have its own: {doubt}"
            raise no_proof(cause, "retry when the cache answers, or without pull-from")
    raise StoreError(
        "no-source",
        f"{path} cannot be restored: no copy or cache has its files, and no recipe gives that id",
        "set pull-from, or name the recipes that made it with --recipes and --set",
    )


def _lacking(pool: Pool, tree: Tree) -> dict[str, Entry]:
    """Return the files of `tree` that the store's file pool lacks. Damaged ones are deleted."""
    lacking = {}
    for file, entry in {pool.file_of(e): e for e in tree.values() if e.is_file}.items():
        if not (pool.has(entry) and _holds(file, entry)):
            disk.remove_tree(file)
            lacking[file] = entry
    return lacking


def _take(context: Context, donor: PathFiles, lacking: dict[str, Entry]) -> None:
    """Copy into the store's file pool what `donor` has intact of `lacking`, and strike that off."""
    pool = context.store.pool
    names = {pool.file_of(e): name for name, e in donor.tree.items() if e.is_file}
    offered = [file for file in lacking if file in names]
    with context.store.scratch() as scratch:
        targets = {names[file]: f"{scratch}/{number}" for number, file in enumerate(offered)}
        try:
            donor.fetch(targets)
        except CancelledError:
            raise
        except Error as error:
            context.reporter.warn(error.message)
        for file in offered:
            entry, copy = lacking[file], targets[names[file]]
            if _holds(copy, entry):
                if is_untouched(copy, entry):
                    pool.adopt(copy, entry)
                if not pool.has(entry):
                    with open(copy, "rb") as stream:
                        pool.add(iter(lambda: stream.read(1 << 20), b""), entry, copy)
                del lacking[file]


def _holds(file: str, entry: Entry) -> bool:
    with contextlib.suppress(OSError):
        return file_digest(file) == entry.value
    return False
