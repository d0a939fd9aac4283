"""What all commands share: the settings, the store, the catalogue and a way to report."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TypeVar

from derivations.catalogue import Catalogue
from derivations.project import read_project
from sandbox.limits import cpu_limit
from store.base.kinds import require_kind
from store.errors import CancelledError
from store.objects.local import Store
from store.objects.named import stored_step
from store.progress import Reporter
from store.settings import Settings, completed, load_settings

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")
_R = TypeVar("_R")


class Context:
    """Use it in a `with` block: paths that it has found stay safe from gc until the end."""

    def __init__(self, settings: Settings | None = None, reporter: Reporter | None = None) -> None:
        self.settings = completed(settings) if settings else load_settings()
        self.reporter = reporter or Reporter()
        root, cache = self.settings.root, self.settings.cache
        hint = "choose another directory; to use an area's paths, give it with --reference"
        require_kind(root, "store", "STORE_ROOT", hint)
        hint = "choose another directory; to use a signed cache, set pull-from"
        require_kind(cache, "local cache", "STORE_CACHE", hint)
        self.store = Store(root, self.settings.references, cache)
        self.cancelled = threading.Event()

    @cached_property
    def catalogue(self) -> Catalogue:
        catalogue = catalogue_of(self.settings)
        catalogue.find_stored = partial(stored_step, self.store)
        return catalogue

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

    def waiting(self, subject: str, text: str) -> Callable[[], None]:
        """A callback for a lock: it reports the wait, and raises if the command is cancelled."""

        def report() -> None:
            self.stop_if_cancelled()
            self.reporter.update(subject, f"waiting for {text}")

        return report

    @contextlib.contextmanager
    def cancelling(self, *pools: "Executor") -> Iterator[None]:
        """When the block is left, stop whatever still runs in `pools`, and wait for it."""
        try:
            yield
        finally:
            self.cancelled.set()
            for pool in pools:
                pool.shutdown(cancel_futures=True)
            self.cancelled.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()


def catalogue_of(settings: Settings) -> Catalogue:
    """The directories of flags come first, then the project's, then the settings'."""
    project = read_project(settings.project) if settings.project else None
    own = project.recipes if project else ()
    return Catalogue([*settings.first_recipes, *own, *settings.recipes], project)


def map_threads(
    context: Context, function: Callable[[_T], _R], items: Sequence[_T], threads: int = 0
) -> list[_R]:
    """Map on `threads` threads, in order. The first error is raised, and skips the rest."""
    from concurrent.futures import ThreadPoolExecutor

    def call(item: _T) -> _R:
        context.stop_if_cancelled()
        return function(item)

    if len(items) < 2:
        return [call(item) for item in items]
    # Even one core needs a few, to hide the wait for the network and the disk.
    pool = ThreadPoolExecutor(threads or min(16, max(4, cpu_limit())))
    try:
        return list(pool.map(call, items))
    except KeyboardInterrupt:
        with context.cancelling(pool):
            raise
    finally:
        pool.shutdown(cancel_futures=True)
