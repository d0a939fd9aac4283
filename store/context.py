"""What one command works with."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

import msgspec

from derivations.catalogue import Catalogue
from store.base.kinds import require_kind
from store.errors import CancelledError
from store.objects.local import Store
from store.progress import Reporter
from store.settings import Settings, completed, load_settings

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from derivations.derivation import Step
    from store.build.lease import Lease


class Cluster(msgspec.Struct, frozen=True):
    """A Dask scheduler. The files for TLS default to those of Dask's own configuration."""

    address: str
    ca_file: str = ""
    cert: str = ""
    key: str = ""


class Building(msgspec.Struct, frozen=True):
    """How one command wants its builds run."""

    keep_going: bool = False
    resume: bool = False
    cluster: Cluster | None = None
    # Whether a step may take the content of an earlier build that had the same inputs.
    early_cutoff: bool = True
    # A folder to use in place of the shared compile cache.
    compile_cache: str = ""
    # The command's `--recipes` and `--set`, to repeat in the commands that errors suggest.
    recipes: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    # Off for a build under a root of its own, where `store shell` and `--resume` would not look.
    suggest_resume: bool = True


class Context:
    """Use it in a `with` block: paths that it has found stay safe from gc until the end."""

    def __init__(
        self,
        settings: Settings | None = None,
        reporter: Reporter | None = None,
        building: Building | None = None,
    ) -> None:
        self.settings = completed(settings) if settings else load_settings()
        self.reporter = reporter or Reporter()
        root, cache = self.settings.root, self.settings.cache
        hint = "choose another directory; to use an area's paths, give it with --reference"
        require_kind(root, "store", "STORE_ROOT", hint)
        hint = "choose another directory; to use a signed cache, set pull-from"
        require_kind(cache, "local cache", "STORE_CACHE", hint)
        self.store = Store(root, self.settings.references, cache)
        self.building = building or Building()
        self.cancelled = threading.Event()
        # The part of the budget that each step has, while the scheduler runs it.
        self.leases: dict[Step, Lease] = {}
        # The relative paths to make although they exist.
        self.replacing: set[str] = set()

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.settings.recipes)

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise CancelledError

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
