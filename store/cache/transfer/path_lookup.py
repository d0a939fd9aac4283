"""Look up store paths in several caches, in order, accepting only what trusted keys signed."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from derivations.errors import InputError
from derivations.graph_walk import levels
from derivations.url_parsing import split_address
from store.cache.errors import CacheError, untrusted
from store.cache.format.audit_verdicts import recency, require_audits
from store.cache.format.read_signed_store_path import Offer, checked_manifest
from store.cache.format.signed_records import (
    PathRecord,
    SignedVerdict,
    first_signer,
    read_signed,
    require_cache,
)
from store.cache.format.signing_keys import load_trusted
from store.cache.transports.base_class_and_directory import Transport
from store.cache.transports.open_by_address import open_transport
from store.context import Context, map_threads
from store.objects.store_path_syntax import is_store_path

_T = TypeVar("_T")


class Caches:
    """The caches to pull from. `urls` and the public key files `trust` default to the settings.

    It remembers answers, including "not there", so make a new one for each piece of work.
    With `for_audit`, it ignores audit verdicts, as a path must be readable before it can get any.
    """

    def __init__(
        self,
        context: Context,
        urls: Sequence[str] = (),
        trust: Sequence[str] = (),
        for_audit: bool = False,
    ) -> None:
        settings = context.settings
        if not (urls := urls or settings.pull_from):
            raise InputError(
                "no-cache",
                "there is no cache to pull from",
                "give --from URL or set pull-from in the settings",
            )
        self.context = context
        self._for_audit = for_audit
        self.keys = load_trusted(trust or settings.trusted_keys)
        self.transports: list[Transport] = []
        # Why each cache that is of no more use was given up, by its label.
        self.failures: dict[str, CacheError] = {}
        self._warned: set[str] = set()
        self._checked: set[str] = set()
        self._answers: dict[str, Offer | CacheError] = {}
        self._refused: dict[tuple[str, str, str], CacheError] = {}
        self._mutex = threading.Lock()
        for url in dict.fromkeys(urls):
            try:
                self.transports.append(open_transport(url, settings, context))
            except CacheError as error:
                self.failures[str(split_address(url))] = error

    def offer(self, path: str) -> Offer:
        """Return the first usable signed copy of the relative store `path`, or raise CacheError.

        The error's reason is `not-cached` if every cache answered and none has the path.
        """
        if isinstance(answer := self._answer(path), CacheError):
            raise answer
        return answer

    def ask_ahead(self, paths: Sequence[str]) -> None:
        """Look up `paths` and what the store lacks of their closures, many at a time.

        Later calls of `offer` then need not wait.
        """

        def unasked_below(path: str) -> list[str]:
            if not isinstance(offer := self._answers.get(path), Offer):
                return []
            below = (*(used.path for used in offer.manifest.references), *offer.record.waypoints)
            unasked = (used for used in below if used not in self._answers and is_store_path(used))
            return [used for used in unasked if not self.context.store.peek(used)]

        for level in levels(paths, unasked_below):
            self.map(self._answer, [path for path in level if path not in self._answers])

    def map(self, request: Callable[[str], _T], items: Sequence[str]) -> list[_T]:
        """Return `request(item)` for each item, with enough threads to hide the caches' latency."""
        threads = max((cache.parallel_requests for cache in self.transports), default=1)
        return map_threads(self.context, request, items, threads)

    def can_offer(self, path: str) -> bool:
        return isinstance(self._answer(path), Offer)

    def refuse(self, offer: Offer, error: CacheError) -> None:
        """Make later lookups skip the cached copy `offer`. If there is no other, raise `error`."""
        self._refused[offer.cache.label, offer.path, offer.signer] = error
        self._answers.pop(offer.path, None)

    def refresh(self) -> None:
        """Forget the results of earlier lookups, and bypass HTTP proxies' caches from now on."""
        self._answers.clear()
        for cache in self.transports:
            cache.fresh = True

    def has(self, path: str) -> bool:
        """Return whether a cache may have `path`: False only if all answered that they do not."""
        answer = self._answer(path)
        return not isinstance(answer, CacheError) or answer.reason != "not-cached"

    def warn_of_failures(self) -> None:
        """Warn of each cache that could not be used, once for each cache."""
        for label, error in list(self.failures.items()):
            if label not in self._warned:
                self._warned.add(label)
                self.context.reporter.warn(f"{error.message}; {error.hint}")

    def reachable(self) -> Iterator[Transport]:
        for cache in self.transports:
            with self._mutex:
                if cache.label not in self._checked:
                    self._checked.add(cache.label)
                    try:
                        require_cache(cache)
                    except CacheError as error:
                        self.failures[cache.label] = error
            if cache.label not in self.failures:
                yield cache

    @contextlib.contextmanager
    def unless_down(self, cache: Transport) -> Iterator[None]:
        """Suppress the error that `cache` is down, and do not ask that cache again."""
        try:
            yield
        except CacheError as error:
            if error.reason != "cache-down":
                raise
            self.failures.setdefault(cache.label, error)

    @contextlib.contextmanager
    def collecting_errors(self, cache: Transport, problems: list[CacheError]) -> Iterator[None]:
        """Add the block's CacheError to `problems`. If `cache` is down, stop using it instead."""
        try:
            with self.unless_down(cache):
                yield
        except CacheError as error:
            problems.append(error)

    def _answer(self, path: str) -> Offer | CacheError:
        if path not in self._answers:
            self._answers[path] = self._search(path)
        return self._answers[path]

    def _search(self, path: str) -> Offer | CacheError:
        if not is_store_path(path):
            raise InputError("unknown-path", f"{path!r} is not a store path", "see `store path`")
        problems: list[CacheError] = []
        for cache in self.reachable():
            for signer in self.keys:
                with self.collecting_errors(cache, problems):
                    if refusal := self._refused.get((cache.label, path, signer)):
                        raise refusal
                    if record := read_signed(cache, PathRecord, path, signer, self.keys):
                        offer = Offer(self.context, cache, path, signer, record)
                        self._require_clean(offer)
                        return offer
                if cache.label in self.failures:
                    break
        for cache in self.reachable():
            with self.collecting_errors(cache, problems):
                if (signer := first_signer(cache, path)) and signer not in self.keys:
                    raise untrusted(f"{path} in {cache.label}", signer)
        where = " or ".join(cache.label for cache in self.transports)
        absent = CacheError(
            "not-cached", f"{path} is not in {where}", "push it there, or `store realise` it here"
        )
        return next(iter([*problems, *self.failures.values()]), absent)

    def _require_clean(self, offer: Offer) -> None:
        where = f"{offer.path} in {offer.cache.label}"
        if offer.manifest.provenance.touched:
            raise CacheError("touched", f"{where} was touched by hand", "push a clean build")
        if not self._for_audit:
            require_audits(self.context, offer, self._verdicts(offer), self._has_signed)

    def _verdicts(self, offer: Offer) -> dict[str, SignedVerdict]:
        """Return each trusted key's latest result of rebuilding the cached path `offer`, by key id.

        Raises CacheError if one is damaged or the path's cache is down: it may say "differs".
        """
        found: dict[str, SignedVerdict] = {}
        for cache in self.reachable():
            try:
                with self.unless_down(cache):
                    for signer in self.keys:
                        verdict = read_signed(cache, SignedVerdict, offer.path, signer, self.keys)
                        if verdict and verdict.is_about(offer.manifest):
                            found[signer] = max(found.get(signer, verdict), verdict, key=recency)
            except CacheError as error:
                error.hint = "have that auditor sign the verdict again, or delete the file"
                raise
        if failure := self.failures.get(offer.cache.label):
            raise failure
        return found

    def _has_signed(self, offer: Offer, signer: str) -> bool:
        """Return whether the key `signer` pushed the content of `offer` to any of the caches."""
        if signer == offer.signer:
            return True
        for cache in self.reachable():
            if record := read_signed(cache, PathRecord, offer.path, signer, self.keys):
                manifest = checked_manifest(record, offer.path, f"{cache.label}/paths/{offer.path}")
                if manifest.content == offer.manifest.content:
                    return True
        return False
