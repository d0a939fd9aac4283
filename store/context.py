"""What all commands share: the settings, the store, the catalogue and a way to report."""

import contextlib
import copy
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec

from derivations.catalogue import Catalogue
from derivations.recipes.project import read_project
from derivations.recipes.read_toml_files import NO_DRAFTS, Drafts
from sandbox.cgroup_limits import cpu_limit
from store.base.detect_directory_kind import require_kind
from store.errors import CancelledError
from store.objects.find_path_by_name import stored_step
from store.objects.local_store import Store
from store.progress import LoggingReporter, Reporter
from store.settings import Settings, completed, load_settings

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")
_R = TypeVar("_R")
_POLL_SECONDS = 0.05
# How many small requests may wait for one server at a time.
PARALLEL_REQUESTS = 64
# The events that are set when this thread's pool ends, or a pool whose work started it.
_POOL_ENDS: ContextVar[tuple[threading.Event, ...]] = ContextVar("pool_ends", default=())


class Context:
    """The settings, store, recipes and reporter that a command works with. Threads may share it.

    Use it in a `with` block: the paths that it has found are safe from gc until the block ends.
    """

    def __init__(self, settings: Settings | None = None, reporter: Reporter | None = None) -> None:
        self.settings = completed(settings) if settings else load_settings()
        self.reporter = reporter or LoggingReporter()
        root, cache = self.settings.root, self.settings.cache
        hint = "choose another directory; to use an area's paths, give it with --reference"
        require_kind(root, "store", "STORE_ROOT", hint)
        hint = "choose another directory; to use a signed cache, set pull-from"
        require_kind(cache, "local cache", "STORE_CACHE", hint)
        self.store = Store(root, self.settings.references, cache)
        # The directory whose `compile` holds the compile caches. A rebuild has one of its own.
        self.compile_caches_in = cache
        self.cancelled = threading.Event()

    @cached_property
    def catalogue(self) -> Catalogue:
        return self._catalogue({})

    def with_drafts(self, drafts: Drafts) -> Self:
        """Return a context that shares this one's store, and reads `drafts` in place of files."""
        other = copy.copy(self)
        other.catalogue = self._catalogue(drafts)
        return other

    def with_settings(self, **changes: Any) -> Self:
        """Return a context that shares this one's store, and has other values for some settings."""
        other = copy.copy(self)
        other.settings = msgspec.structs.replace(self.settings, **changes)
        other.catalogue = other._catalogue({})
        return other

    def _catalogue(self, drafts: Drafts) -> Catalogue:
        catalogue = catalogue_of(self.settings, drafts)
        catalogue.find_stored = partial(stored_step, self.store)
        return catalogue

    def stop_if_cancelled(self) -> None:
        """Raise CancelledError if this context was cancelled, or this thread's pool has ended."""
        if self.cancelled.is_set() or any(ended.is_set() for ended in _POOL_ENDS.get()):
            raise CancelledError

    def sleep(self, seconds: float) -> None:
        """Sleep for `seconds`, but raise CancelledError as soon as the work is cancelled."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.stop_if_cancelled()
            time.sleep(min(left, _POLL_SECONDS))
        self.stop_if_cancelled()

    def waiting(self, subject: str, text: str) -> Callable[[], None]:
        """Return a callback to call while waiting for a lock.

        It shows `text`, and raises on cancel.
        """

        def report() -> None:
            self.stop_if_cancelled()
            self.reporter.update(subject, f"waiting for {text}")

        return report

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()


def catalogue_of(settings: Settings, drafts: Drafts = NO_DRAFTS) -> Catalogue:
    """Return the recipes to use: first those from flags, then the project's, then the settings'."""
    project = read_project(settings.project, drafts) if settings.project else None
    own = project.recipes if project else ()
    return Catalogue([*settings.first_recipes, *own, *settings.recipes], project, drafts)


@contextlib.contextmanager
def thread_pools(*sizes: int) -> Iterator[list["Executor"]]:
    """Yield a thread pool of each size. Leaving the block cancels their work and waits for it."""
    from concurrent.futures import ThreadPoolExecutor

    ended = threading.Event()
    ends = (*_POOL_ENDS.get(), ended)
    pools: list[Executor] = [
        ThreadPoolExecutor(size, initializer=_POOL_ENDS.set, initargs=(ends,)) for size in sizes
    ]
    try:
        yield pools
    finally:
        ended.set()
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def map_threads(
    context: Context,
    function: Callable[[_T], _R],
    items: Sequence[_T],
    threads: int = 0,
    title: str = "",
) -> list[_R]:
    """Return `function(item)` for each item, using threads. The first error skips the rest.

    With a `title`, a progress bar counts the items.
    """
    with (context.reporter if title else Reporter()).bar(title, len(items)) as bar:

        def call(item: _T) -> _R:
            context.stop_if_cancelled()
            result = function(item)
            bar.advance()
            return result

        return _map_in_pool(call, items, threads)


def _map_in_pool(call: Callable[[_T], _R], items: Sequence[_T], threads: int) -> list[_R]:
    if len(items) < 2:
        return [call(item) for item in items]
    # Even one core needs a few, to hide the wait for the network and the disk.
    with thread_pools(threads or min(16, max(4, cpu_limit()))) as (pool,):
        try:
            return list(pool.map(call, items))
        except Exception:
            # What has begun, such as a download, is finished. Only Ctrl-C cancels it.
            pool.shutdown(cancel_futures=True)
            raise
